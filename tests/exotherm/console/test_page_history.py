"""The page's trends, and what it shows of a supervisor: its advice, the timeline and the debrief."""

import asyncio
import json
import re

import pytest
from playwright.async_api import expect

from tests.exotherm.console.browsing import MARKUP, button, stand_in_supervisor
from tests.live import becomes, eventually
from twin.tags.declarations import SupervisorMode

pytestmark = pytest.mark.asyncio(loop_scope="module")

_PLOT = "uPlot.sync('trends').plots[0]"
_SHOWN = f"[{_PLOT}.scales.x.min, {_PLOT}.scales.x.max]"
_WIDTH = f"{_SHOWN}[1] - {_SHOWN}[0]"
_HAS_INKS = """([place, inks]) => {
  const canvas = document.querySelector(`${place} canvas`);
  const pixels = canvas.getContext("2d").getImageData(50, 0, canvas.width - 50, canvas.height - 25).data;
  const near = (ink, at) => ink.every((level, channel) => Math.abs(pixels[at + channel] - level) < 6);
  return inks.every((ink) => pixels.some((_, at) => at % 4 === 0 && near(ink, at)));
}"""
# The page times it, so that it falls within the three seconds for reading however late this process is.
_CLICK_AFTER_THE_CHANGE = """({ x, y }) => {
  const heading = document.querySelector("#proposal h3");
  window.clicked = new Promise((done) => {
    const click = (target = document.elementFromPoint(x + 10, y + 10)) => (target.click(), done(target.id));
    new MutationObserver((_, observer) => {
      if (heading.textContent.includes("Changed")) observer.disconnect(), setTimeout(click, 1500);
    }).observe(heading, { childList: true, characterData: true, subtree: true });
  });
}"""


def band(start_s, *middle):
    times = [start_s + 5.0 * step for step in range(len(middle))]
    return {"time_s": times, "low": [k - 1 for k in middle], "middle": middle, "high": [k + 1 for k in middle]}


async def loaded(page):
    await expect(page.locator("#trends")).to_have_attribute("aria-busy", "false")
    await expect(page.locator("#trends .problem")).to_be_hidden()


async def place_of(page, time):
    area = await page.locator("#charts .u-over").first.bounding_box()
    return area["x"] + await page.evaluate(f"{_PLOT}.valToPos({time}, 'x')"), area["y"] + 30


async def test_a_short_upset_reads_as_its_low_and_high_and_can_be_zoomed_into_by_plant_time(plant, page):
    await plant.instructor.write("FIC101.SP", 10)
    await plant.instructor.step(2)
    await asyncio.sleep(0.3)
    during = (await plant.instructor.now()).timestamp()
    await asyncio.sleep(0.3)
    await plant.instructor.write("FIC101.SP", 100)
    await plant.instructor.step(2)
    await page.get_by_label("Trend 1").select_option("FIC101")
    await button(page, "8 h").click()
    await page.reload()
    await loaded(page)
    await expect(page.get_by_label("Trend 1")).to_have_value("FIC101")
    await expect(button(page, "8 h")).to_have_attribute("aria-pressed", "true")

    await button(page, "15 min").click()
    await button(page, "Zoom in").click(click_count=3)
    await loaded(page)
    await page.wait_for_function(f"() => {_SHOWN}[1] > {during + 3}")  # leaves room for the drag, once zoomed in
    while (width := await page.evaluate(_WIDTH)) > 9:
        await page.mouse.move(*await place_of(page, during), steps=2)
        await page.mouse.wheel(0, -100)
        await page.wait_for_function(f"() => {_WIDTH} < {0.9 * width}")
    await loaded(page)
    await page.mouse.move(*await place_of(page, during - 0.25))
    await page.mouse.down()
    await page.mouse.move(*await place_of(page, during + 0.25), steps=3)
    await page.mouse.up()
    await page.wait_for_function(f"() => {_WIDTH} < 1")
    await loaded(page)
    start, end = await page.evaluate(_SHOWN)
    assert (start, end) == pytest.approx((during - 0.25, during + 0.25), abs=0.1)
    await page.mouse.move(*await place_of(page, during))
    await expect(page.locator(".readout").first).to_contain_text("SP 10.0 L/min")
    await expect(page.locator("#cursor-time")).to_contain_text("plant time 0:00:03")
    await button(page, "Earlier").click()
    assert (await page.evaluate(_SHOWN))[1] < end

    await button(page, "Zoom out").click(click_count=8)
    await loaded(page)

    async def reads_as_a_range():
        """An interval is two pixels wide, the newest one less, and the chart moves on under the pointer."""
        times, *_, lows, highs = await page.evaluate(f"{_PLOT}.data.slice(0, 5)")
        x, y = await place_of(page, times[list(zip(lows, highs, strict=True)).index((10, 100))])
        await page.mouse.move(round(x), y)
        return "SP 10.0 to 100.0 L/min" in await page.locator(".readout").first.text_content()

    await eventually(reads_as_a_range)
    await button(page, "5 min").click()


async def test_the_newest_interval_is_in_sight_however_little_of_it_has_passed(page):
    for length in ("7 d", "24 h", "8 h", "1 h", "15 min", "5 min"):
        await button(page, length).click()
        await loaded(page)
        await page.wait_for_function(f"() => {_PLOT}.data[0].at(-1) <= {_SHOWN}[1]", timeout=10_000)


async def test_a_pause_leaves_no_gap(page):
    await button(page, "5 min").click()
    await button(page, "Zoom in").click(click_count=4)
    await loaded(page)
    _, began = await page.evaluate(_SHOWN)
    await page.wait_for_function(f"() => {_SHOWN}[1] > {began + 1.5}")
    assert await page.evaluate(f"{_PLOT}.data.at(-1).slice(-80).includes(null)") is False
    await button(page, "5 min").click()


async def test_advice_survives_the_switch_to_supervised_and_new_figures_wait_to_be_read(plant, page):
    async def propose(number, setpoints, reason):
        fields = {"id": number, "setpoints": setpoints, "reason": reason, "source": "model", "time_s": 1}
        await supervisor.write("Supervisor.Proposal", json.dumps(fields | {"expires_s": 121}))

    heard, approve = [], button(page, "Approve")
    await plant.instructor.write("Supervisor.Mode", SupervisorMode.ADVISORY)
    async with stand_in_supervisor(plant, heard) as supervisor:
        await propose("111", {"FIC101.SP": 60}, f"{MARKUP}\nThe evidence.")
        await expect(page.locator("#proposal .moves")).to_have_text("FIC101.SP 100.0 → 60.0 L/min")
        await expect(page.locator("#proposal .reason > p")).to_have_text(MARKUP)
        await expect(page.get_by_text("The evidence.")).to_be_hidden()
        await page.get_by_role("button", name="Switch to Supervised").click()
        await becomes(plant.instructor, "Supervisor.Mode", SupervisorMode.SUPERVISED)
        await approve.click()
        await eventually(lambda: heard)
        place = await approve.bounding_box()

        await page.evaluate(_CLICK_AFTER_THE_CHANGE, place)
        await propose("222", {"TIC101.SP": 340, "FIC101.SP": 20}, "A longer reason. " * 20)
        assert await asyncio.wait_for(page.evaluate("clicked"), 60) == "approve"
        assert await approve.bounding_box() == place
        await button(page, "Reject").click()
        await eventually(lambda: len(heard) == 2)
    assert [(r.id, r.approved, r.user) for r in heard] == [("111", True, "instructor"), ("222", False, "instructor")]


async def test_what_the_supervisor_said_stays_text_and_shows_its_age(plant, page):
    forecast = {"hold": band(1, 350, 354, 362), "proposal": band(1, 350, 351, 349, 347), "trip_k": 360, "horizon_s": 15}
    proposal = {"id": "1", "setpoints": {"FIC101.SP": 60}, "source": "planner", "time_s": 1, "expires_s": 121}
    review = {"status": "normal", "analysis": MARKUP, "recommendations": [MARKUP], "time_s": 0}
    texts = {"Forecast": json.dumps(forecast), "Review": json.dumps(review), "Proposal": json.dumps(proposal)}
    texts |= {"Diagnosis": MARKUP, "Shutdown": MARKUP, "ModelCalls": 7, "TripRisk": 88}
    texts |= {"Trust": 62.4, "TrustReason": f"{MARKUP}\nThe valve lags."}
    async with stand_in_supervisor(plant, []) as supervisor:
        await supervisor.write_many({f"Supervisor.{item}": text for item, text in texts.items()})
        for place in ("#diagnosis > p", "#trust > p", "#shutdown p", "#review p", "#review li"):
            await expect(page.locator(place)).to_have_text(MARKUP)
        await expect(page.locator("#trust h3")).to_have_text("Trust in its model: 62 %")
        await expect(page.locator("#model")).to_contain_text("Calls7")
        await page.wait_for_function(_HAS_INKS, arg=["#forecast", [[28, 98, 176], [89, 97, 107]]])
        await expect(page.locator("#risk")).to_contain_text("88 %, likely in 10 s")
        await expect(page.locator("#forecast .age")).to_be_hidden()
        await plant.instructor.step(7)
        await expect(page.locator("#risk")).to_contain_text("likely in 3 s")
        await expect(page.locator("#forecast .age")).to_have_text("at 0:00:01, 7 s ago")
        await expect(page.locator("#proposal .age")).to_have_text("At 0:00:01, 7 s ago")
        await expect(page.locator("#review .age")).to_have_text("at 0:00:00, 8 s ago, from before the present danger")
    await plant.instructor.step(1)
    await expect(page.locator("#status")).to_contain_text("No supervisor is attached")
    await expect(page.locator("#diagnosis")).to_be_hidden()


async def test_a_conversation_stays_text_and_goes_on_after_a_reload(plant, page):
    heard = []
    async with stand_in_supervisor(plant, heard):
        await page.get_by_role("tab", name="Ask").click()
        for question, kind, reply in [(MARKUP, "answer", MARKUP), ("refuse", "failure", "No model is configured.")]:
            await page.get_by_label("Question").fill(question)
            await button(page, "Send").click()
            await expect(page.locator(f"#messages .{kind}")).to_have_text(reply)
            if kind == "answer":
                await page.reload()
                await page.get_by_role("tab", name="Ask").click()
    await expect(page.locator("#messages .answer")).to_have_text(MARKUP)
    first, second = (json.loads(request.payload) for request in heard)
    assert (first["question"], first["conversation"]) == (MARKUP, second["conversation"])
    assert await page.locator("main img, #messages b").count() == 0
    await page.get_by_role("tab", name="Supervisor").click()


async def test_the_timeline_tells_the_run_and_is_saved_as_a_debrief_with_the_true_faults(plant, page, tmp_path):
    async with stand_in_supervisor(plant, []) as supervisor:
        await plant.instructor.call("Sim.Inject", "{kind: capacity, target: coolant_valve, size: 0.9}")
        await plant.instructor.step(12)
        await plant.instructor.write("FIC101.SP", 95)
        await supervisor.call("Supervisor.Note", "Wrote", "Wrote FIC101.SP 90 L/min.")
        await supervisor.call("Supervisor.Note", "Noticed", f"{MARKUP}\nThe flow is 10 % short.")
        await page.wait_for_function(_HAS_INKS, arg=["#charts", [[176, 19, 158]]])  # its mark on the trends
    await page.get_by_role("tab", name="Timeline").click()
    entries = page.locator("#timeline li:not([data-kind=Alarm])")
    await expect(entries.locator("b")).to_have_text(["Noticed", "Wrote", "Operator", "Fault", "Run"])
    await expect(entries.nth(2)).to_contain_text("The instructor set FIC101.SP to 95 L/min, from 100 L/min.")
    await expect(entries.nth(3)).to_contain_text("0:00:01FaultFault began: Coolant valve passes 90 % of its flow.")

    async with page.expect_download() as download:
        await button(page, "Save the debrief").click()
    await (await download.value).save_as(saved := tmp_path / "debrief.html")
    await page.get_by_role("tab", name="Supervisor").click()
    async with await page.context.new_page() as debrief:
        await debrief.set_content(saved.read_text())
        await expect(debrief.locator("ul")).to_contain_text("noticed something, 12 s after the fault began")
        await expect(debrief.locator("table")).to_contain_text(f"{MARKUP}The flow is 10 % short.")
        assert await debrief.evaluate("[...document.images].map((image) => image.naturalWidth > 300)") == [True] * 3
    assert not re.search(r"https?://|<script", saved.read_text())
