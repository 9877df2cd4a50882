"""Operating the plant from the page, on a real twin that is paused and stepped."""

import asyncio
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.async_api import expect

from exotherm.console.address import login_link
from exotherm.shadow.mapping import load_map
from exotherm.shadow.process import serve as serve_shadow
from tests.exotherm.console.browsing import MARKUP, OVERLAPPING, PHONE, button, confirm, launch, opened, pv
from tests.exotherm.console.serving import Cable, running_console, wire
from tests.live import becomes, eventually, make_settings, running_plant, stop
from twin.config.secrets import known_password
from twin.tags.declarations import Mode, User

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_the_link_logs_in_and_leaves_no_ticket_in_the_address_or_a_cookie(plant, page):
    await expect(page.locator("#user")).to_have_text("instructor")
    assert page.url == f"{plant.console}/"
    assert await page.context.cookies() == []
    await page.reload()
    await expect(page.locator("#user")).to_have_text("instructor")


async def test_a_faceplate_writes_and_shows_the_plants_reason_for_a_refusal(plant, page):
    faceplate = page.locator("#faceplate")

    async def enter(tag, text):
        await faceplate.get_by_label(f"New {tag}").fill(text)
        await page.keyboard.press("Enter")

    await page.locator("[data-instrument=FIC101]").click()
    await enter("FIC101.SP", " 92,5 ")
    await becomes(plant.instructor, "FIC101.SP", 92.5)
    await expect(page.locator("[data-instrument=FIC101] .sp")).to_have_text("92.5")
    for text, reason in [("9000", "Allowed: 0 to"), ("", "takes a number"), ("1,000", "takes a number")]:
        await enter("FIC101.SP", text)
        await expect(faceplate.locator(".problem")).to_contain_text(reason)
    assert await plant.instructor.value("FIC101.SP") == 92.5

    await expect(faceplate.get_by_label("New FIC101.OP")).to_be_disabled()
    await button(faceplate, "MAN").click()
    await becomes(plant.instructor, "FIC101.MODE", Mode.MAN)
    await enter("FIC101.OP", "40")
    await becomes(plant.instructor, "FIC101.OP", 40)
    await faceplate.get_by_text("Tuning").click()
    await enter("FIC101.TI", "0.25")
    await becomes(plant.instructor, "FIC101.TI", 0.25)
    await page.keyboard.press("Escape")
    await expect(faceplate).to_be_hidden()


async def test_a_faceplate_opens_and_closes_by_keyboard(page):
    instrument = page.get_by_role("button", name="TIC101, Reactor temperature")
    for key in ("Enter", "Space"):
        await instrument.press(key)
        await expect(page.locator("#faceplate h2")).to_have_text("TIC101")
        await expect(page.locator("#faceplate :focus")).to_be_visible()
        await page.keyboard.press("Escape")
        await expect(instrument).to_be_focused()


async def test_after_a_reset_the_page_says_shut_down_and_only_then_offers_a_start_up(plant, page):
    safety = page.locator("#safety")
    await plant.instructor.write("FIC101.SP", 80)
    await expect(page.locator("[data-instrument=FIC101] .sp")).to_have_text("80.0")
    await expect(button(safety, "Start up")).to_be_disabled()
    await button(safety, "Trip").click()
    await confirm(page, "Cancel")
    await button(safety, "Trip").click()
    assert not await plant.instructor.value("SIS.Tripped")
    await confirm(page, "Trip")
    await expect(page.locator("#banner")).to_contain_text("First out: manual trip")
    await expect(page.locator("#drawing .tripped .position")).to_have_text(["SHUT", "OPEN"])
    await plant.instructor.step(1)
    await plant.instructor.acknowledge("SIS.TRIP")
    await button(page, "Reset").click()
    await expect(page.locator("#state")).to_contain_text("Shut down")
    await expect(page.locator("#banner")).to_contain_text("To run again, start up")
    await expect(page.locator("#alarm-list")).to_contain_text("the plant is shut down")
    await button(safety, "Start up").click()
    await expect(page.locator("#confirm")).to_contain_text(re.compile(r"FIC101.SP \S+ → 100.0 L/min"))
    await confirm(page, "Start up")
    await becomes(plant.instructor, "Startup.Active", True)
    await expect(page.locator("#banner")).to_be_hidden()


async def test_a_failed_sensors_alarm_is_acknowledged_commented_on_and_shelved_and_keeps_its_onset(plant, page):
    await page.get_by_label("Fault target").select_option("TI103")
    await page.get_by_label("Fault kind").select_option("fail")
    await button(page, "Inject").click()
    await button(page, "Step 10 s").click()
    await expect(pv(page, "TI103")).to_have_text("BAD")
    await expect(page.locator("[data-instrument=TI103]")).to_have_attribute("data-alarm", "low")

    row, form = page.locator("li[data-alarm='TI103.BAD']"), page.locator("#form")
    onset = (await row.locator("small").text_content()).removesuffix(" active")
    await asyncio.sleep(1)
    await button(row, "Ack TI103.BAD").click()
    await button(row, "Comment TI103.BAD").click()
    await form.get_by_label("Comment").fill(MARKUP)
    await page.keyboard.press("Enter")
    await expect(row.locator("q")).to_have_text(MARKUP)
    await page.reload()
    await expect(row.locator("small")).to_have_text(f"{onset} acknowledged")

    await button(row, "Shelve TI103.BAD").click()
    await form.get_by_label("For how long, in plant time").press("ArrowDown")
    await expect(row).to_have_attribute("data-state", "acknowledged")
    await button(form, "Shelve").click()
    await expect(row.locator("small")).to_have_text("shelved until plant time 0:30:11, in 30 min")
    await expect(page.locator("[data-instrument=TI103]")).to_have_attribute("data-alarm", "")
    await button(row, "Unshelve TI103.BAD").click()
    await expect(row).to_have_attribute("data-state", "active")

    await page.get_by_role("tab", name="Events").click()
    for words in (
        "Fault began: TI103 fails.",
        "The instructor shelved TI103.BAD for 30 min",
        "stepped the plant by 10 s",
    ):
        await expect(page.locator("#event-list")).to_contain_text(words)
    await expect(page.locator("#event-list")).not_to_contain_text(re.compile(r"called|wrote|Sim\.|\("))
    await page.get_by_role("tab", name="Alarms").click()
    await button(page, "Clear").click()
    await plant.instructor.step(40)
    await expect(row).to_have_attribute("data-state", "returned")
    await expect(pv(page, "TI103")).to_have_text("290.0")


async def test_active_alarms_come_before_cleared_ones_and_a_double_click_acknowledges_one(plant, page):
    for fault in ("TIC102, for_min: 0.01", "AI101, for_min: 0.01", "FI102, for_min: 0.01", "TI103"):
        await plant.instructor.call("Sim.Inject", f"{{kind: fail, target: {fault}}}")
    await plant.instructor.step(95)
    rows = page.locator("#alarm-list li")
    await expect(page.locator("#alarm-list [data-state=returned] b").filter(has_text="BAD")).to_have_count(3)
    await expect(rows.first).to_have_attribute("data-alarm", "TI103.BAD")
    await expect(rows.first).to_be_in_viewport(ratio=1)
    before, ack = len(await plant.instructor.alarms()), rows.nth(1).get_by_text("Ack", exact=True)
    await expect(ack).to_be_enabled()
    await ack.hover()
    for click_count in (1, 2):  # with the next row under the pointer by the second
        await page.mouse.down(click_count=click_count)
        await page.mouse.up(click_count=click_count)
        await expect(rows).to_have_count(before - 1)
    await plant.instructor.step(0.1)
    await expect(page.locator("#alarm-count")).to_have_text(str(before - 1))
    assert len(await plant.instructor.alarms()) == before - 1


async def test_a_fault_is_injected_once_for_later_and_for_a_while_and_clearing_names_it(plant, page):
    await page.get_by_label("Fault target").select_option("heat_transfer")
    entries = {"Fault size": "-10", "Delay, in minutes": "2", "Duration, in minutes": "3"}
    for label, text in entries.items():
        await page.get_by_label(label).fill(text)
    await button(page, "Inject").dblclick()
    waiting = re.compile(r"changes by −10 %, in (2 min|120 s), at 0:02:01, until 0:05:01")
    await expect(page.locator("#faults .waiting span")).to_have_text(waiting)
    await button(page, "Clear").click()
    await expect(page.locator("#confirm")).to_contain_text(waiting)
    await confirm(page, "Cancel")
    assert await plant.instructor.value("Truth.Schedule") == "heat_transfer change -10, from 121 s to 301 s"
    for label in entries:
        await page.get_by_label(label).fill("")

    await button(page, "Load").click()
    await confirm(page, "Load")
    await expect(page.locator("#running")).to_contain_text("demo: The jacket fouls")
    await plant.instructor.step(31)
    await expect(page.locator("#faults .active")).to_contain_text("−30 % over 5 min, since 0:00:30")


async def test_a_value_is_not_rounded_onto_a_limit(plant, page):
    await plant.instructor.call("Force.Set", "TIC101.PV", 359.97)
    await plant.instructor.step(0.1)
    await expect(pv(page, "TIC101")).to_have_text("359.97")


async def test_a_forced_value_stands_out_until_it_is_released(plant, page):
    await expect(page.locator("[data-instrument=FI102] .box")).to_have_css("fill", "rgb(247, 248, 249)")
    for point, value in (("FI102.PV", 12), ("FIC101.OP", 60)):
        await plant.instructor.call("Force.Set", point, value)
    await plant.instructor.step(0.1)
    await expect(page.locator("[data-instrument=FI102] .note")).to_have_text("FORCED")
    await expect(page.locator(".position").first).to_have_attribute("data-quality", "forced")
    await expect(page.locator("#banner")).to_have_text("Forced: FI102.PV, FIC101.OP")
    await plant.instructor.call("Force.ReleaseAll")
    await plant.instructor.step(0.1)
    await expect(page.locator("#banner")).to_be_hidden()


async def test_the_instructor_loads_a_file_overlays_the_truth_and_sets_the_speed(plant, page):
    text = "noise: false\r\nfaults:\r\n  - {kind: bias, target: AI101, size: 0.2}\r\n"
    file = {"name": "mine.yaml", "mimeType": "text/yaml", "buffer": text.encode("utf-16")}
    await page.locator("input[type=file]").set_input_files(file)
    await confirm(page, "Load")
    await expect(page.locator("#clock")).to_have_text("0:00:00")
    await plant.instructor.step(61)
    await page.get_by_label("Show the truth").check()
    await expect(pv(page, "AI101")).to_have_text("0.700")
    await expect(page.locator("[data-instrument=AI101] .truth")).to_have_text("true 0.500")
    await expect(page.locator("#charts .key.truth").first).to_contain_text("350.0")
    await page.get_by_label("Show the truth").uncheck()

    await page.get_by_label("Fault target").select_option("coolant_valve")
    await page.get_by_label("Fault kind").select_option("capacity")
    await page.get_by_label("Fault size").fill("15")
    await button(page, "Inject").click()
    await expect(page.locator("#toast")).to_contain_text("Allowed: 0 to 1")
    await page.locator("#toast").click()
    await button(page, "5×").click()
    await becomes(plant.instructor, "Sim.Speed", 5)
    await button(page, "Pause").click()
    await expect(page.locator("#state")).to_have_text("Paused")


@pytest.mark.parametrize("failure", ["frozen", "cut"])
async def test_a_lost_plant_leaves_no_number_and_no_control_and_the_page_comes_back(plant, page, failure):
    plant.cable.flowing.clear()
    if failure == "cut":
        plant.cable.cut()
    await expect(page.locator("#banner")).to_contain_text("No live data")
    shown = await page.locator("#process :is(.pv, .sp, output), #charts output").all_text_contents()
    assert set(shown) == {"????"}
    await expect(page.locator("#alarm-list")).to_contain_text("Unknown")
    for name in ("Trip", "Inject", "Auto"):
        await expect(button(page, name)).to_be_disabled()
    await plant.instructor.write("TIC101.SP", 347)
    plant.cable.flowing.set()
    await expect(page.locator("[data-instrument=TIC101] .sp")).to_have_text("347.0")
    await expect(page.locator("#banner")).to_be_hidden()


async def test_a_setpoint_sent_to_a_frozen_plant_does_not_land_once_the_page_has_given_up(plant, page):
    await page.locator("[data-instrument=FIC101]").click()
    await page.get_by_label("New FIC101.SP").fill("70")
    plant.cable.flowing.clear()
    await page.keyboard.press("Enter")
    await expect(page.locator("#banner")).to_contain_text("No live data")
    plant.cable.flowing.set()
    await expect(page.locator("#faceplate .problem")).to_contain_text("too late, so nothing was changed")
    assert await plant.instructor.value("FIC101.SP") == 100
    await page.keyboard.press("Escape")


async def test_neither_wrong_passwords_nor_a_link_in_another_tab_change_who_is_logged_in(plant, page):
    for _ in range(6):
        async with wire(plant.console, {"user": "instructor", "password": "a guess"}) as guess:
            assert guess.first["type"] == "refused"
    assert "too many wrong passwords" in guess.first["reason"]
    async with await page.context.new_page() as other:
        await other.goto(login_link(plant.settings, User.VIEWER))
        await expect(other.locator("#user")).to_have_text("viewer")
        for tab, user in ((page, "instructor"), (other, "viewer")):
            await tab.reload()
            await expect(tab.locator("#user")).to_have_text(user)


async def test_on_a_phone_a_newcomer_watches_logs_in_and_logs_out(plant):
    async with opened(plant, plant.console, PHONE) as page:
        await expect(page.locator("#user")).to_have_text("view only")
        await expect(page.locator("#safety")).to_be_hidden()
        await button(page.locator("#top"), "Log in").click()
        await page.get_by_label("Password").fill("a guess")
        await page.keyboard.press("Enter")
        await expect(page.locator("#login .problem")).to_contain_text("Wrong password")
        await page.get_by_label("Password").fill(known_password(plant.settings, User.OPERATOR))
        await page.keyboard.press("Enter")
        await expect(page.locator("#user")).to_have_text("operator")
        await expect(page.locator("#login")).to_be_hidden()
        await expect(page.locator("#instructor")).to_be_hidden()
        await page.locator("[data-instrument=TIC101]").click()
        assert await page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        await button(page, "Log out").click()
        await expect(page.locator("#user")).to_have_text("view only")
        assert await page.evaluate("localStorage.length + sessionStorage.length") == 0


async def test_a_page_from_another_port_can_neither_connect_nor_frame_nor_load(plant, page):
    async def blank(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nConnection: close\r\n\r\n<body>")
        writer.close()

    attempts = """async (url) => {
      const outcome = (target, good) => new Promise((done) => {
        target.addEventListener(good, () => done("allowed"));
        target.onerror = () => done("refused");
      });
      const add = (tag, src) => document.body.appendChild(Object.assign(document.createElement(tag), { src }));
      await outcome(add("iframe", url), "load");
      return [
        await outcome(new WebSocket(url.replace("http", "ws") + "/live"), "open"),
        await outcome(add("img", url + "/icon.svg"), "load"),
        await fetch(url).then(() => "allowed", () => "refused"),
        localStorage.length + sessionStorage.length,
      ];
    }"""
    async with await asyncio.start_server(blank, "127.0.0.1", 0) as server, await page.context.new_page() as other:
        await other.goto(f"http://localhost:{server.sockets[0].getsockname()[1]}")
        assert await other.evaluate(attempts, plant.console) == ["refused", "refused", "refused", 0]
        assert await other.frames[1].locator("#process").count() == 0


async def test_a_users_plant_is_drawn_and_run_in_its_own_names_and_units_by_a_console_that_was_not_told(
    plant, tmp_path
):
    async with (
        running_plant(tmp_path, plant=str(Path(__file__).with_name("glycol.yaml"))) as mine,
        running_console(make_settings(tmp_path, port=mine.port)) as mine.console,
    ):
        mine.browser, instructor = plant.browser, await mine.client()
        async with opened(mine, login_link(mine.settings)) as page:
            assert set(await page.locator("#drawing .name").all_text_contents()) == {"TC-1", "FC-2", "LI-3"}
            await expect(page.locator("#drawing .tagname")).to_have_text("V-1")
            await page.get_by_label("Show the truth").check()
            await expect(page.locator("[data-instrument=TC-1] .truth")).to_have_text("true 59.0")
            await page.locator("[data-instrument=TC-1]").click()
            await expect(page.locator("#faceplate .trip")).to_have_attribute("title", "Trip at 72")
            await page.get_by_label("New TC-1.SP").fill("58")
            await page.keyboard.press("Enter")
            await becomes(instructor, "TC-1.SP", 58)
            await button(page.locator("#safety"), "Trip").click()
            await expect(page.locator("#confirm")).to_contain_text(
                "It shuts: oxide valve. It opens fully: water valve."
            )


async def test_on_a_phone_no_text_of_the_train_overlaps_and_a_hidden_units_alarm_shows_on_its_tab(plant, tmp_path):
    async with (
        running_plant(tmp_path, plant="train") as train,
        running_console(train.settings) as train.console,
    ):
        train.browser, instructor = plant.browser, await train.client()
        await instructor.call("Sim.Inject", "{kind: fail, target: FI303}")
        await instructor.step(5)
        async with opened(train, train.console, PHONE) as page:
            await expect(page.locator("#units [data-alarm=medium]")).to_have_text(["Column"])
            for unit, module in {"Preheater": "FI201", "Column": "FI301", "Reactor": "FI102"}.items():
                await button(page, unit).click()
                await expect(pv(page, module)).to_have_text(re.compile(r"\d"))
                assert await page.evaluate(OVERLAPPING) == [], unit


async def test_a_shadow_is_marked_has_no_controls_and_shows_its_link(plant, page, tmp_path):
    settings, ready = make_settings(tmp_path), asyncio.Event()
    async with Cable(plant.port) as link:
        units = {"TIC101.PV": "K", "TIC101.SP": "K", "FIC101.PV": "L/min"}
        nodes = "".join(f"  {tag}: {{node: ns=2;s={tag}, unit: {unit}}}\n" for tag, unit in units.items())
        (tmp_path / "map.yaml").write_text(f"server: opc.tcp://127.0.0.1:{link.port}\ntags:\n{nodes}")
        plan = load_map(tmp_path / "map.yaml", settings.plant)
        following = asyncio.create_task(serve_shadow(settings, plan=plan, on_ready=lambda _: ready.set()))
        await eventually(lambda: following.result() if following.done() else ready.is_set(), 120)
        async with (
            running_console(settings) as url,
            opened(SimpleNamespace(browser=plant.browser, console=url), login_link(settings)) as shadow,
        ):
            await expect(shadow.locator("#banner")).to_contain_text(
                f"read-only shadow of opc.tcp://127.0.0.1:{link.port}"
            )
            await expect(shadow.locator("#state")).to_have_text("Shadow")
            for absent in (shadow.locator("#safety"), shadow.locator("#instructor"), button(shadow, "Trips")):
                await expect(absent).to_be_hidden()
            await expect(button(shadow, "Auto")).to_be_disabled()
            link.flowing.clear()
            link.cut()
            await expect(shadow.locator("#banner")).to_contain_text("No advice")
            await expect(pv(shadow, "TIC101")).to_have_text("BAD")
            await button(shadow, "Ack Shadow.LINK").click()
            await expect(shadow.locator("li[data-alarm='Shadow.LINK']")).to_have_attribute("data-state", "acknowledged")
        await stop(following)


async def test_firefox_draws_the_plant_and_its_trends_and_writes_a_setpoint(plant, page):
    async with await launch(plant.playwright, "firefox") as browser:
        firefox = SimpleNamespace(browser=browser, console=plant.console)
        async with opened(firefox, login_link(plant.settings)) as other:
            await expect(other.locator("#trends")).to_have_attribute("aria-busy", "false")
            await other.get_by_role("button", name="FIC101, Feed flow").press("Enter")
            await other.get_by_label("New FIC101.SP").fill("95")
            await other.keyboard.press("Enter")
            await expect(page.locator("[data-instrument=FIC101] .sp")).to_have_text("95.0")
