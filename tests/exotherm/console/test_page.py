"""The page in a real Chromium, on a real twin that is paused and stepped."""

import asyncio
import json
import re
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from exotherm.console.address import login_link
from tests.exotherm.console.serving import Cable, running_console
from tests.live import becomes, eventually, make_settings, running_plant, stop
from tests.programs import require_program
from twin.client import PlantClient
from twin.client.supervision import Frame, Request, Ruling, SupervisorLink
from twin.config.secrets import known_password
from twin.tags.declarations import Mode, SupervisorMode, User

pytestmark = pytest.mark.asyncio(loop_scope="module")

MARKUP = '<img src=x onerror="document.title=1"> & <b>bold</b>'
LAPTOP, PHONE = {"width": 1366, "height": 768}, {"width": 390, "height": 844}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def plant(tmp_path_factory):
    chromium = require_program("chromium")
    expect.set_options(timeout=30_000)
    async with (
        running_plant(tmp_path_factory.mktemp("plant")) as plant,
        Cable(plant.port) as plant.cable,
        running_console(plant.settings.model_copy(update={"port": plant.cable.port})) as plant.console,
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=chromium) as plant.browser,
    ):
        plant.instructor = await plant.client()
        yield plant


@asynccontextmanager
async def opened(plant, url, viewport=LAPTOP, prepare=None):
    """Fails on any script error or breach of the security policy, and on any request that leaves the console."""
    problems = []
    async with await plant.browser.new_context(viewport=viewport, reduced_motion="reduce") as context:
        page = await context.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda request: request.url.startswith(plant.console) or problems.append(request.url))
        if prepare:
            await prepare(page)
        await page.goto(url)
        await expect(page.locator("#drawing .pv").first).to_have_text(re.compile(r"\d"))
        yield page
    assert not problems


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


async def test_trip_reset_and_start_up(plant, page):
    await button(page.locator("#safety"), "Trip").click()
    await confirm(page, "Cancel")
    await button(page.locator("#safety"), "Trip").click()
    assert not await plant.instructor.value("SIS.Tripped")
    await confirm(page, "Trip")
    await expect(page.locator("#banner")).to_contain_text("First out: manual trip")
    await expect(page.locator("#drawing .tripped .position")).to_have_text(["SHUT", "OPEN"])
    await plant.instructor.step(1)
    await button(page, "Reset").click()
    await expect(page.locator("#banner")).to_be_hidden()
    await button(page.locator("#safety"), "Start up").click()
    await confirm(page, "Start up")
    await becomes(plant.instructor, "Startup.Active", True)


async def test_a_failed_sensor_shows_no_number_and_its_alarm_is_acknowledged_and_shelved(plant, page):
    await page.get_by_label("Fault target").select_option("TI103")
    await page.get_by_label("Fault kind").select_option("fail")
    await button(page, "Inject").click()
    await button(page, "Step 10 s").click()
    await expect(pv(page, "TI103")).to_have_text("BAD")
    await expect(page.locator("#faults")).to_contain_text("TI103 fail")
    await expect(page.locator("[data-instrument=TI103]")).to_have_attribute("data-alarm", "low")

    row = page.locator("li[data-alarm='TI103.BAD']")
    await button(row, "Ack TI103.BAD").click()
    await expect(row).to_have_attribute("data-state", "acknowledged")
    await row.get_by_label("Shelve TI103.BAD").select_option("5 min")
    await expect(row).to_have_attribute("data-state", "shelved")
    await expect(page.locator("[data-instrument=TI103]")).to_have_attribute("data-alarm", "")
    assert [(alarm.alarm, alarm.shelved) for alarm in await plant.instructor.alarms()] == [("TI103.BAD", True)]
    await button(row, "Unshelve TI103.BAD").click()
    await expect(row).to_have_attribute("data-state", "active")
    await plant.instructor.acknowledge("TI103.BAD", MARKUP)
    await expect(row.locator("q")).to_have_text(MARKUP)

    await page.get_by_role("tab", name="Events").click()
    await expect(page.locator("#event-list")).to_contain_text("Sim.Inject")
    await page.get_by_role("tab", name="Alarms").click()
    await button(page, "Clear").click()
    await plant.instructor.step(40)
    await expect(row).to_have_count(0)
    await expect(pv(page, "TI103")).to_have_text("290.0")


async def test_a_forced_value_stands_out_until_it_is_released(plant, page):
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


async def test_a_trend_shows_what_happened_before_it_was_opened(plant, page):
    for setpoint in (10, 100):
        await plant.instructor.write("FIC101.SP", setpoint)
        await plant.instructor.step(0.1)
    await page.get_by_label("Trend 1").select_option("FIC101")
    await button(page, "24 h").click()
    await expect(button(page, "24 h")).to_have_attribute("aria-pressed", "true")
    await expect(page.locator("#trends")).to_have_attribute("aria-busy", "false")
    await expect(page.locator("#trends .problem")).to_be_hidden()
    area = await page.locator("#charts .u-over").first.bounding_box()
    await page.mouse.move(area["x"] + area["width"] / 2, area["y"] + 20)
    await expect(page.locator("#cursor-time")).not_to_be_empty()
    await expect(page.locator("#charts .key.sp output").first).to_have_text("–")
    await page.mouse.move(0, 0)
    assert await page.evaluate(_LOWEST_SETPOINT_DRAWN) == 10
    await button(page, "5 min").click()


async def test_a_proposal_is_drawn_approved_and_rejected_and_a_models_words_stay_text(plant, page):
    def band(*middle):
        times = [5.0 * step for step in range(len(middle))]
        return {"time_s": times, "low": [k - 1 for k in middle], "middle": middle, "high": [k + 1 for k in middle]}

    async def propose(number):
        proposal = {"id": number, "setpoints": {"FIC101.SP": 60}, "reason": MARKUP, "source": "model", "expires_s": 121}
        await supervisor.write("Supervisor.Proposal", json.dumps(proposal))
        await expect(page.locator("#proposal .moves")).to_have_text("FIC101.SP 100.0 → 60.0 L/min")

    heard = []
    async with stand_in_supervisor(plant, heard) as supervisor:
        await button(page, "Supervised").click()
        await becomes(plant.instructor, "Supervisor.Mode", SupervisorMode.SUPERVISED)
        forecast = {"hold": band(350, 354, 362), "proposal": band(350, 351, 349, 347), "trip_k": 360}
        review = {"status": "caution", "analysis": MARKUP, "recommendations": [MARKUP]}
        texts = {
            "Diagnosis": MARKUP,
            "Shutdown": MARKUP,
            "Forecast": json.dumps(forecast),
            "Review": json.dumps(review),
            "ModelCalls": 7,
        }
        await supervisor.write_many({f"Supervisor.{item}": text for item, text in texts.items()})
        await propose("111")
        for place in ("#diagnosis p", "#shutdown p", "#proposal .reason", "#review p", "#review li"):
            await expect(page.locator(place)).to_have_text(MARKUP)
        await expect(page.locator("#model")).to_contain_text("Calls7")
        await expect(page.locator("#forecast .key.proposal")).to_be_visible()
        await page.wait_for_function(_HAS_INKS, arg=[[28, 98, 176], [89, 97, 107]])
        await button(page, "Approve").click()
        await eventually(lambda: heard)
        await supervisor.write("Supervisor.Proposal", "")
        await expect(page.locator("#proposal")).to_be_hidden()
        await propose("222")
        await button(page, "Reject").click()
        await eventually(lambda: len(heard) == 2)
        assert [(r.id, r.approved, r.user) for r in heard] == [
            ("111", True, "instructor"),
            ("222", False, "instructor"),
        ]

        await page.get_by_role("tab", name="Ask").click()
        for question, kind, reply in [(MARKUP, "answer", MARKUP), ("refuse", "failure", "No model is configured.")]:
            await page.get_by_label("Question").fill(question)
            await button(page, "Send").click()
            await expect(page.locator(f"#messages .{kind}")).to_have_text(reply)
        first, second = (json.loads(request.payload) for request in heard[2:])
        assert (first["question"], first["conversation"]) == (MARKUP, second["conversation"])
        assert await page.locator("main img, #messages b").count() == 0
        await page.get_by_role("tab", name="Supervisor").click()
    await plant.instructor.step(1)
    await expect(page.locator("#status")).to_contain_text("No supervisor is attached")
    await expect(page.locator("#diagnosis")).to_be_hidden()


_LOWEST_SETPOINT_DRAWN = "Math.min(...uPlot.sync('trends').plots[0].data[3].filter((value) => value !== null))"
_HAS_INKS = """(inks) => {
  const canvas = document.querySelector("#forecast canvas");
  const pixels = canvas.getContext("2d").getImageData(50, 0, canvas.width - 50, canvas.height - 25).data;
  const near = (ink, at) => ink.every((level, channel) => Math.abs(pixels[at + channel] - level) < 6);
  return inks.every((ink) => pixels.some((_, at) => at % 4 === 0 && near(ink, at)));
}"""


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
        assert await page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
        await button(page, "Log out").click()
        await expect(page.locator("#user")).to_have_text("view only")
        assert await page.evaluate("localStorage.length") == 0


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
        localStorage.length,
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
    overlapping = """() => {
      const texts = [...document.querySelectorAll("#process :is(text, button, small):not(.mark *)")];
      const boxes = texts.map((text) => [text.textContent, text.getBoundingClientRect()]);
      const shared = (a, b, from, to) => Math.min(a[to], b[to]) - Math.max(a[from], b[from]);
      const cross = (a, b) => shared(a, b, "left", "right") > 2 && shared(a, b, "top", "bottom") > 4;
      return boxes.flatMap(([text, a], at) => boxes.slice(0, at).filter(([, b]) => cross(a, b)).map(() => text));
    }"""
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
                assert await page.evaluate(overlapping) == [], unit
