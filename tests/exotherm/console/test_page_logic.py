"""Discrete equipment, the cause-and-effect matrix and a sequence, on the page of the semi-batch plant."""

import re

import pytest
import pytest_asyncio
from playwright.async_api import expect

from tests.exotherm.console.browsing import MARKUP, OVERLAPPING, button, confirm
from tests.live import becomes

pytestmark = pytest.mark.asyncio(loop_scope="module")

PLANT = "semi-batch"


@pytest_asyncio.fixture(loop_scope="module")
async def page(plant, shared_page):
    await plant.instructor.call("Sim.Load", "noise: false")
    await plant.instructor.step(1)
    await expect(shared_page.locator("#clock")).to_have_text("0:00:01")
    yield shared_page
    await shared_page.keyboard.press("Escape")
    await button(shared_page, "R101").click()


def state(page, device):
    return page.locator(f"[data-device={device}] .position")


async def test_a_pump_and_a_valve_are_run_from_their_faceplates_and_show_their_feedback(plant, page):
    faceplate = page.locator("#faceplate")
    await expect(state(page, "P101")).to_have_text("running")
    assert await page.evaluate(OVERLAPPING) == []
    for label, command, tag in (
        ("P101, Dosing pump", "Stop", "P101.CMD"),
        ("XV101, Dosing shut-off", "Shut", "XV101.CMD"),
    ):
        await button(page, label).click()
        await button(faceplate, command).click()
        await becomes(plant.instructor, tag, 0)
    await plant.instructor.step(2)
    await expect(state(page, "XV101")).to_have_text("between")
    await plant.instructor.step(4)
    await expect(faceplate.locator(".summary")).to_have_text("Shut")
    await expect(state(page, "P101")).to_have_text("stopped")
    await button(page, "P101, Dosing pump").click()
    await button(faceplate, "Run").click()
    await expect(faceplate.locator(".problem")).to_contain_text("its permissive does not hold")


async def test_the_matrix_shows_votes_trips_and_a_timed_bypass(plant, page):
    await button(page, "Trips").click()
    hot, high = (page.locator(f"[data-cause='high {what}']") for what in ("temperature", "level"))
    await button(high, "Bypass high level").click()
    await page.get_by_label("Reason").fill(MARKUP)
    await page.keyboard.press("Enter")
    await expect(high).to_contain_text("bypassed60 s left")
    await expect(page.locator("#banner")).to_contain_text("Bypassed: high level")

    for transmitter, wanted in (("TT104A", "armed"), ("TT104B", "tripped")):
        await plant.instructor.call("Force.Set", f"{transmitter}.PV", 90)
        await plant.instructor.step(3)
        await expect(button(hot, f"{transmitter}.PV")).to_have_text("90.0")
        await expect(hot).to_have_attribute("data-state", wanted)
    await expect(held := page.locator("#matrix .element.tripped")).to_have_count(4)
    assert set(await held.all_text_contents()) == {"Feed valve", "Coolant valve", "XV101", "P101"}
    await expect(button(page, "Trip")).to_be_enabled()
    await page.get_by_role("tab", name="Events").click()
    await expect(page.locator("#event-list")).to_contain_text(f"bypassed the trip on high level for 1 min: {MARKUP}")
    await page.get_by_role("tab", name="Alarms").click()


async def test_a_sequence_is_started_held_and_aborted_and_one_fault_is_cleared(plant, page):
    faceplate = page.locator("#faceplate")
    faults = "[{kind: leak, target: XV102, size: 1}, {kind: broken_wire, target: TT104C}]"
    await plant.instructor.call("Sim.Load", f"{{start: empty, faults: {faults}}}")
    await plant.instructor.step(1)
    await button(page.locator("#faults li", has_text="TT104C has a broken wire"), "clear").click()
    await becomes(plant.instructor, "Truth.Faults", "XV102 leak 1")

    await button(page, "Batch, Sequence Batch").click()
    await button(faceplate, "Start").click()
    await confirm(page, "Start")
    await becomes(plant.instructor, "Batch.Step", 1)
    await plant.instructor.step(10)
    await expect(faceplate.locator("[aria-current=step] b")).to_have_text("Charge")
    await expect(faceplate.locator(".summary")).to_have_text(re.compile(r"Charge, 0:00:(09|10)"))
    await button(faceplate, "Hold").click()
    await expect(page.locator("#banner")).to_contain_text("Batch is held (operator) in charge. Resume or abort it.")
    await button(faceplate, "Abort").click()
    await confirm(page, "Abort")
    await expect(faceplate.locator(".summary")).to_have_text("Aborted")
