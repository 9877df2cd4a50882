import asyncio
import json

import pytest
from click.testing import CliRunner

from exotherm.cli import main
from tests.live import plant_in_thread
from twin.client import PlantClient
from twin.client.supervision import Ruling, SupervisorLink
from twin.config.secrets import known_password
from twin.tags.declarations import User


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with plant_in_thread(tmp_path_factory.mktemp("state")) as running:
        yield running


@pytest.fixture
def exotherm(live):
    def invoke(line, code=0):
        environment = {"EXOTHERM_STATE_DIR": str(live.settings.state_dir)}
        result = CliRunner().invoke(main, line, env=environment, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.output

    invoke("load nominal")
    return invoke


def tags(exotherm, names):
    return json.loads(exotherm(f"tags {names} --json --user instructor"))


def test_tags_are_chosen_by_name_module_or_pattern(exotherm):
    assert list(tags(exotherm, "tic101.sp,ai101 truth.t*")) == ["TIC101.SP", "AI101.PV", "Truth.T", "Truth.Tj"]
    listing = exotherm("tags")
    assert "TIC102.MODE" in listing
    assert "Truth" not in listing


def test_alarms_are_listed_acknowledged_and_shelved(exotherm):
    def listed():
        return {alarm["alarm"]: alarm for alarm in json.loads(exotherm("alarms --json"))}["TI103.BAD"]

    assert exotherm("alarms") == "No alarm stands.\n"
    exotherm("inject fail TI103")
    exotherm("step 30")
    assert "active, unacknowledged" in exotherm("alarms")
    assert "Did you mean 'TI103.BAD'" in exotherm("ack TI103.BDA", code=1)
    exotherm("ack --user viewer", code=1)
    assert "Acknowledged TI103.BAD" in exotherm("ack --comment seen")
    assert (listed()["acknowledged"], listed()["comment"]) == (True, "seen")
    assert exotherm("ack") == "No alarm waits to be acknowledged.\n"
    for minutes in ("-1", "nan", "1e9"):
        exotherm(f"shelve TI103.BAD {minutes}", code=1)
    exotherm("shelve ti103.bad 1")
    exotherm("step 50")
    assert listed()["shelved"]
    exotherm("step 20")
    assert not listed()["shelved"]
    exotherm("shelve TI103.BAD")
    exotherm("shelve TI103.BAD 0")
    assert not listed()["shelved"]


def test_write_takes_numbers_and_the_names_of_states(exotherm):
    assert exotherm("write tic101.sp 348.5") == "TIC101.SP: 350 K -> 348.5 K\n"
    assert exotherm("write TIC102.MODE Man") == "TIC102.MODE: CAS -> MAN\n"
    exotherm("mode auto")
    assert (exotherm("mode"), exotherm("speed")) == ("Supervisor.Mode: auto\n", "Sim.Speed: 0\n")


@pytest.mark.parametrize(
    "words",
    [
        "change heat_transfer -30 --over-min 5 --for-min 0.1",
        "Heat-Transfer CHANGE -30 over_min=5 --for-min=0.1",
        "kind=change target=heat_transfer size=-30 over_min=5 for_min=0.1",
    ],
)
def test_inject_needs_no_quotes(exotherm, words):
    assert "heat_transfer change -30 over 5 min" in exotherm(f"inject {words}")
    assert exotherm("step 6") == "Sim.Time: 6 s\n"
    assert tags(exotherm, "Truth.Faults") == {"Truth.Faults": ""}


def test_a_failed_sensor_shows_as_bad_until_it_is_cleared(exotherm):
    exotherm("inject fail TI103")
    exotherm("step")
    assert "Bad" in exotherm("tags TI103.PV")
    exotherm("clear")
    exotherm("step")
    assert tags(exotherm, "TI103")["TI103.PV"] == pytest.approx(290, abs=0.3)


def test_trip_reset_and_start_up(exotherm):
    exotherm("trip")
    exotherm("step 20")
    assert "Reset it first" in exotherm("start-up", code=1)
    exotherm("reset")
    exotherm("start-up")
    assert tags(exotherm, "SIS.Tripped Startup") == {"SIS.Tripped": False, "Startup.Active": True}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("tags TIC11.PV", "Did you mean 'TIC101.PV'?"),
        ("tags Truth", "Allowed: instructor"),
        ("write TIC101.SP -3", "Allowed: 300 to 358 K"),
        ("write TIC101.SP 350,5", "decimal point"),
        ("write TIC101.SP nan", "finite"),
        ("write TIC101.SP 349 --user viewer", "viewer may not write"),
        ("inject drfit TIC101 -1", "Did you mean 'drift'?"),
        ("inject capacity coolant_valve 15", "Error: size: cannot be 15"),
        ("inject fouling", "give a kind and a target"),
        ("mode automatic", "Allowed: advisory, supervised, auto"),
        ("speed -1", "Allowed: 0 to"),
        ("approve", "no proposal"),
    ],
)
def test_a_mistake_gets_its_reason(exotherm, line, message):
    assert message in exotherm(line, code=1)


def test_with_no_plant_a_command_says_how_to_start_one(exotherm, tmp_path):
    assert "exotherm up" in exotherm(["tags", "--port", "0", "--state-dir", str(tmp_path)], code=1)


def test_logins_gives_what_a_client_needs(exotherm, live):
    printed = dict(line.split() for line in exotherm("logins").splitlines())
    assert (printed["Endpoint"], printed["operator"]) == (live.url, known_password(live.settings, User.OPERATOR))
    assert "interlock" not in printed


@pytest.mark.parametrize("command", ["approve", "reject"])
async def test_a_ruling_with_no_id_is_on_the_proposal_that_waits(exotherm, live, command):
    await asyncio.to_thread(exotherm, "mode supervised")
    async with PlantClient(live.settings, User.SUPERVISOR) as client:
        link = await SupervisorLink.attach(client)
        proposal = {"id": command, "setpoints": {"FIC101.SP": 60}, "reason": "A test.", "expires_s": 60}
        await client.write("Supervisor.Proposal", json.dumps(proposal))
        assert "FIC101.SP = 60" in await asyncio.to_thread(exotherm, command)
        ruling = await anext(message async for message in link if isinstance(message, Ruling))
    assert (ruling.id, ruling.approved, ruling.user) == (command, command == "approve", "operator")


def test_load_finds_the_running_plants_own_scenarios(tmp_path):
    with plant_in_thread(tmp_path, plant="van-de-vusse"):

        def invoke(line):
            return CliRunner().invoke(main, line, env={"EXOTHERM_STATE_DIR": str(tmp_path)}).output

        assert invoke("load hot-feed") == "Loaded hot-feed.\n"
        assert "hot-feed" in invoke("tags Truth.Scenario --user instructor")
