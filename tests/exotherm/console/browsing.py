"""A console's page in a real browser. CONSOLE_BROWSER=firefox runs every page test in Firefox."""

import asyncio
import json
import os
import re
from contextlib import asynccontextmanager

from playwright.async_api import expect

from tests.live import stop
from tests.programs import require_program
from twin.client import PlantClient
from twin.client.supervision import Frame, Request, Ruling, SupervisorLink
from twin.tags.declarations import User

MARKUP = '<img src=x onerror="document.title=1"> & <b>bold</b>'
LAPTOP, PHONE = {"width": 1366, "height": 768}, {"width": 390, "height": 844}
OVERLAPPING = """() => {
  const texts = [...document.querySelectorAll("#process :is(text, button, small):not(.mark *)")];
  const boxes = texts.map((text) => [text.textContent, text.getBoundingClientRect()]);
  const shared = (a, b, from, to) => Math.min(a[to], b[to]) - Math.max(a[from], b[from]);
  const cross = (a, b) => shared(a, b, "left", "right") > 2 && shared(a, b, "top", "bottom") > 4;
  return boxes.flatMap(([text, a], at) => boxes.slice(0, at).filter(([, b]) => cross(a, b)).map(() => text));
}"""


async def launch(playwright, name=None):
    if (name or os.environ.get("CONSOLE_BROWSER")) == "firefox":
        return await playwright.firefox.launch(channel="moz-firefox", executable_path=require_program("firefox"))
    return await playwright.chromium.launch(executable_path=require_program("chromium"))


@asynccontextmanager
async def opened(plant, url, viewport=LAPTOP):
    """Fails on any script error or breach of the security policy, and on any request that leaves the console."""
    problems = []
    async with await plant.browser.new_context(viewport=viewport) as context:
        page = await context.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on(
            "request", lambda request: request.url.startswith((plant.console, "blob:")) or problems.append(request.url)
        )
        await page.goto(url)
        await expect(page.locator("#drawing .pv", has_text=re.compile(r"\d")).first).to_be_visible()
        yield page
    assert not problems, problems


def pv(page, module):
    return page.locator(f"[data-instrument={module}] .pv")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


async def confirm(page, verb):
    await button(page.locator("#confirm"), verb).click()


@asynccontextmanager
async def stand_in_supervisor(plant, heard):
    async def serve(link):
        async for message in link:
            if isinstance(message, Frame):
                await link.answer(message)
            elif isinstance(message, Ruling | Request):
                heard.append(message)
                if isinstance(message, Request) and "refuse" in message.payload:
                    await link.refuse(message, "no model is configured.")
                elif isinstance(message, Request):
                    await link.reply(message, json.dumps({"answer": MARKUP}))

    async with PlantClient(plant.settings, User.SUPERVISOR) as client:
        serving = asyncio.create_task(serve(await SupervisorLink.attach(client)))
        yield client
        await stop(serving)
