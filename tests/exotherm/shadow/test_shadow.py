"""`exotherm shadow` and its real processes, following a node-opcua server."""

import asyncio
import json
import re

import psutil
import pytest
from asyncua import ua
from click.testing import CliRunner

from exotherm.cli import main
from exotherm.shadow.source import read_only_client
from tests.exotherm.shadow.foreign import PASSWORD, READING, ForeignPlant, map_text, shadowing
from tests.live import becomes, eventually
from twin.config.scenario import Scenario
from twin.config.settings import bundled_plant
from twin.errors import UserError
from twin.simulation.simulation import Simulation
from twin.tags.declarations import User


@pytest.fixture
async def foreign(tmp_path):
    plant = ForeignPlant(Simulation(bundled_plant(), Scenario()), tmp_path)
    await plant.start()
    yield plant
    await plant.stop()


async def says(client, tag, words):
    async def holds():
        return words in await client.value(tag)

    await eventually(holds, 60)


async def use(client, tool, **arguments):
    return await client.request("tool", json.dumps({"name": tool, "arguments": arguments}))


async def advise(agent):
    """An agent's proposal becomes advice, once the supervisor knows the plant."""

    async def stands():
        await use(agent, "propose_setpoints", setpoints={"FIC101.SP": 95}, reason="a little less feed")
        return await agent.value("Supervisor.Proposal") or await asyncio.sleep(1)

    await eventually(stands, 90)


async def test_it_shows_the_plant_stops_advising_on_doubtful_values_and_never_writes(foreign, tmp_path):
    text = re.sub(r".*TIC102\.OP.*\n", "", map_text(foreign.port)) + "stale_after_s: 3\n"
    async with (
        shadowing(tmp_path, text) as (client_for, process),
        client_for() as shadow,
        client_for(User.AGENT) as agent,
    ):
        children = {child.cmdline()[-1]: child for child in psutil.Process(process.pid).children()}
        assert {name: "PLC_PASSWORD" in child.environ() for name, child in children.items()} == {
            "shadow": True,
            "supervisor": False,
            "console": False,
        }
        now = await shadow.read()
        assert now["Shadow.Source"].value == f"opc.tcp://127.0.0.1:{foreign.port}"
        assert now["TIC101.PV"].value == pytest.approx(350, abs=1)
        assert now["FIC101.SP"].value == pytest.approx(100)
        assert now["R101.Margin"].value == pytest.approx(360 - now["TIC101.PV"].value)
        assert (now["TIC102.MODE"].value, now["TIC101.KC"].status) == (2, "UncertainSubstituteValue")
        assert not [name for name in now if name.startswith("Truth.")]
        for refused in (
            shadow.write("FIC101.SP", 90),
            shadow.write("Supervisor.Mode", 2),
            shadow.write("Sim.Speed", 5),
            shadow.call("SIS.Trip"),
            shadow.call("Sim.Load", "nominal"),
        ):
            with pytest.raises(UserError, match="shadow"):
                await refused

        async def doubted(flag, words):
            await becomes(shadow, f"Shadow.{flag}", True)
            await says(shadow, "Shadow.Status", words)
            await says(shadow, "Supervisor.Status", words)
            await becomes(shadow, "Supervisor.Proposal", "")
            assert "cannot be relied on now" in await use(agent, "read_tags")
            with pytest.raises(UserError, match="Nothing can be predicted"):
                await use(agent, "what_if", setpoints={"FIC101.SP": 95})

        async def recovers():
            await says(shadow, "Shadow.Status", "Following")
            await says(shadow, "Supervisor.Action", "sound again")

        await becomes(shadow, "Supervisor.Attached", True, 300)
        await says(shadow, "Supervisor.Status", "Advisory")
        await advise(agent)
        await says(shadow, "Supervisor.Forecast", "hold")
        assert now["TIC102.OP"].status == "BadNoDataAvailable"
        assert "clear of the trip" in await use(agent, "check_constraints")
        foreign.statuses["RX1.TT_2216.PNT"] = "BadSensorFailure"
        await doubted("BadQuality", "TI103.PV is BadSensorFailure")
        assert (await shadow.read(["TI103.PV"]))["TI103.PV"].status == "BadSensorFailure"
        assert {"Shadow.QUALITY", "TI103.BAD"} <= {alarm.alarm for alarm in await shadow.alarms()}
        foreign.statuses = {}
        await recovers()
        await advise(agent)

        foreign.ahead_s = 3600
        await doubted("WrongClock", "ahead of this computer's clock")
        foreign.ahead_s, foreign.is_frozen = 0, True
        await doubted("Stale", "the heartbeat has not changed")
        assert (await shadow.read(["TIC101.PV"]))["TIC101.PV"].status == "UncertainLastUsableValue"

        foreign.is_frozen = False
        await foreign.stop()
        await doubted("LinkLost", "there is no link")
        assert (await shadow.read(["TIC101.PV"]))["TIC101.PV"].status == "BadNoCommunication"
        await foreign.start()
        await recovers()
        history = await shadow.history("TIC101.PV", now["Sim.Time"].timestamp, await shadow.now())
        assert {"Good", "UncertainLastUsableValue", "BadNoCommunication"} <= {each.status for each in history}
    assert "Read" in foreign.requests <= READING


async def test_its_login_and_certificates_are_the_bridges_and_its_client_cannot_write(foreign, tmp_path):
    async def exotherm(*words, password=PASSWORD):
        words = [*map(str, words), "--state-dir", str(tmp_path / "state")]
        return await asyncio.to_thread(CliRunner().invoke, main, words, env={"PLC_PASSWORD": password})

    async def once(text, **options):
        (tmp_path / "map.yaml").write_text(text, encoding="utf-8")
        return await exotherm("shadow", tmp_path / "map.yaml", "--once", **options)

    text = map_text(foreign.port) + "encrypt: true\n"
    untrusted = await once(text)
    assert (await exotherm("trust", untrusted.output.partition("exotherm trust ")[2].strip())).exit_code == 0
    assert "refuses engineer" in (await once(text, password="wrong")).output
    result = await once(text)
    assert result.exit_code == 0, result.output
    assert ["FIC101.SP", "100", "L/min", "Good"] in [line.split() for line in result.output.splitlines()]
    assert "line 14: tags.ti103.pv: the plant's server cannot read" in (await once(text.replace("2216", "9"))).output
    assert "check its unit" in (await once(text.replace("°C", "K"))).output

    client = read_only_client(f"opc.tcp://127.0.0.1:{foreign.port}", 10)
    client.set_user("engineer")
    client.set_password(PASSWORD)
    async with client:
        with pytest.raises(PermissionError, match="no WriteRequest"):
            await client.get_node("ns=3;s=RX1.FC_2210.SPT").write_value(ua.Float(1))
        with pytest.raises(PermissionError, match="no CallRequest"):
            await client.nodes.server.call_method(ua.NodeId(ua.ObjectIds.Server_GetMonitoredItems), ua.UInt32(1))
    assert "Read" in foreign.requests <= READING
