"""One paused plant, console, browser and instructor's page for each module of page tests."""

import pytest_asyncio
from playwright.async_api import async_playwright, expect

from exotherm.console.address import login_link
from tests.exotherm.console.browsing import launch, opened, pv
from tests.exotherm.console.serving import Cable, running_console
from tests.live import running_plant


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def plant(request, tmp_path_factory):
    """The reactor, unless the module names another as PLANT."""
    expect.set_options(timeout=30_000)
    async with (
        running_plant(tmp_path_factory.mktemp("plant"), plant=getattr(request.module, "PLANT", "reactor")) as plant,
        Cable(plant.port) as plant.cable,
        running_console(plant.settings.model_copy(update={"port": plant.cable.port})) as plant.console,
        async_playwright() as plant.playwright,
        await launch(plant.playwright) as plant.browser,
    ):
        plant.instructor = await plant.client()
        yield plant


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared_page(plant):
    async with opened(plant, login_link(plant.settings)) as page:
        yield page


@pytest_asyncio.fixture(loop_scope="module")
async def page(plant, shared_page):
    """The instructor's, by the one-click link, on a new run at the design point."""
    await plant.instructor.call("Sim.Load", "noise: false")
    await plant.instructor.step(1)
    await expect(shared_page.locator("#clock")).to_have_text("0:00:01")
    await expect(pv(shared_page, "TIC101")).to_have_text("350.0")
    return shared_page
