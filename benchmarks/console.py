"""The console: how soon a change shows, how soon a trend loads, and what an open page costs.

A real `exotherm up --no-supervisor` runs in real time on a journal that holds a week of every trended tag, the noisy
ones at ten samples a second. Headless Chromium opens its link at 1366x768. A change is timed from just before another
OPC UA client writes a setpoint until the first frame after the drawing's text has changed. A trend is timed in the
page, from the click until its three charts of nine tags are drawn; each figure is the median of five.
"""

import asyncio
import random
import shutil
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
from playwright.async_api import async_playwright

sys.path.insert(0, str(Path(__file__).parents[1]))

from twin.client import PlantClient
from twin.config.settings import load_settings
from twin.history.historian import FILE_NAME, Historian
from twin.history.journal import Journal
from twin.history.records import MINUTE, SECOND, Series
from twin.tags.declarations import User

NOISY = {"TIC101.PV": 350, "TIC102.PV": 300, "TIC102.SP": 300, "TIC102.OP": 30, "FIC101.PV": 100, "FIC101.OP": 67}
NOISY["Sim.Time"] = 1000
STEADY = {"TIC101.SP": 350, "FIC101.SP": 100}
CHANGES = 60

WATCH = """(text) => {
  const element = document.querySelector("[data-instrument=FIC101] .sp");
  window.shown = new Promise((done) => {
    const observer = new MutationObserver(() => {
      if (element.textContent !== text) return;
      observer.disconnect();
      requestAnimationFrame(() => done(Date.now() / 1000));
    });
    observer.observe(element, { childList: true });
  });
}"""
LOAD = """(label) => new Promise((done) => {
  const [panel, began] = [document.querySelector("#trends"), performance.now()];
  [...panel.querySelectorAll("button")].find((button) => (button.ariaLabel ?? button.textContent) === label).click();
  const drawn = () => uPlot.sync("trends").plots[0].data.at(-1).filter((value) => value !== null).length;
  const finish = () => requestAnimationFrame(() => done([(performance.now() - began) / 1000, drawn()]));
  new MutationObserver(() => panel.ariaBusy === "false" && finish()).observe(panel, { attributes: true });
})"""


def report(what, figure, target=""):
    print(f"{what:<56}{figure:>12}   {target}", flush=True)


async def record_a_week(settings):
    folder = settings.state_dir / "twin"
    folder.mkdir()
    history = Historian(folder, settings.plant.table, settings.history)
    await history.start()
    await history.stop()
    end_us, draw = int(time.time()) // 60 * MINUTE, np.random.default_rng(0)
    with closing(Journal(folder / FILE_NAME)) as journal, journal.transaction():
        for tag, level in (NOISY | STEADY).items():
            times = np.arange(end_us - 7 * 1440 * MINUTE, end_us, SECOND // 10 if tag in NOISY else 10 * SECOND)
            values = draw.normal(level, 0.2 if tag in NOISY else 0, len(times))
            journal.add_chunks(tag, Series(times, values, np.zeros(len(times), np.uint32)))


async def measure(settings, link, console):
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
        PlantClient(settings, User.OPERATOR) as operator,
    ):
        page = await browser.new_page(viewport={"width": 1366, "height": 768})
        began = time.perf_counter()
        await page.goto(link)
        await page.wait_for_selector("#trends[aria-busy=false]")
        report("From the link to the drawing and its trends", f"{time.perf_counter() - began:.2f} s")

        for label in ("5 min", "15 min", "1 h", "8 h", "24 h", "7 d"):
            loads = [await page.evaluate(LOAD, label) for _ in range(5)]
            what = f"A trend of {label}, {loads[-1][1]} intervals with data"
            report(what, f"{statistics.median(seconds for seconds, _ in loads):.2f} s", "≤ 0.5 s")

        await page.evaluate(LOAD, "Earlier")
        zooms = [(await page.evaluate(LOAD, label))[0] for label in ["Zoom in"] * 10 + ["Zoom out"] * 10]
        report("A zoom, from a week to 10 s and back: median", f"{statistics.median(zooms):.2f} s", "≤ 0.5 s")
        report("A zoom, slowest", f"{max(zooms):.2f} s", "≤ 0.5 s")
        await page.evaluate(LOAD, "5 min")

        delays = []
        for number in range(CHANGES):
            setpoint = 99 + number % 2
            await page.evaluate(WATCH, f"{setpoint:.1f}")
            await asyncio.sleep(random.uniform(0, 0.1))
            began = time.time()
            await operator.write("FIC101.SP", setpoint)
            delays.append(await page.evaluate("window.shown") - began)
        report(f"A change shows, median of {CHANGES}", f"{statistics.median(delays):.3f} s", "≤ 0.3 s")
        report("A change shows, slowest", f"{max(delays):.3f} s", "≤ 0.3 s")

        console.cpu_percent()
        await asyncio.sleep(5)
        report("The console's process with one page open", f"{console.cpu_percent():.1f} % CPU")
        report("Its memory", f"{console.memory_info().rss / 1e6:.0f} MB")


async def main():
    with tempfile.TemporaryDirectory() as folder:
        settings = load_settings(state_dir=folder, port=0)
        await record_a_week(settings)
        flags = ["--state-dir", folder, "--port", "0", "--http-port", "0", "--no-supervisor"]
        up = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "exotherm", "up", *flags, stdout=asyncio.subprocess.PIPE
        )
        try:
            async for line in up.stdout:
                if line.split()[:1] == [b"Console"]:
                    (console,) = (each for each in psutil.Process(up.pid).children() if "console" in each.cmdline())
                    return await measure(settings, line.split()[1].decode(), console)
            raise SystemExit("exotherm up ended before it was ready")
        finally:
            up.terminate()
            await up.communicate()


if __name__ == "__main__":
    asyncio.run(main())
