"""The bridge between a real plant and the example's stand-in PLCs."""

import asyncio
import logging
import math
import re
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import pytest
from asyncua import Server, ua
from asyncua.crypto.permission_rules import User as Login
from asyncua.crypto.permission_rules import UserRole
from pymodbus.client import AsyncModbusTcpClient

from exotherm.bridge import modbus
from exotherm.bridge.mapping import load_map
from exotherm.bridge.process import Bridge
from tests.influxd import free_port
from tests.live import becomes, eventually, make_settings, plant_in_thread, running_plant, stop
from tests.simulated import TABLE
from twin.client import PlantClient
from twin.config.certificates import Certificates
from twin.config.settings import bundled_plant
from twin.errors import UserError
from twin.tags.declarations import User
from twin.wiring.words import to_words

EXAMPLES = Path(__file__).parents[3] / "examples" / "hil"


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    with plant_in_thread(tmp_path_factory.mktemp("plant")) as plant:
        yield plant.settings


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def standin(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    import standin_plc

    return standin_plc


def bridge(tmp_path, settings, name, port, old="", new=""):
    text = re.sub(r"(?m)^(plc: .*:)\d+", rf"\g<1>{port}", (EXAMPLES / f"bridge-{name}.yaml").read_text())
    (tmp_path / "map.yaml").write_text(text.replace(old, new))
    return Bridge(load_map(tmp_path / "map.yaml", TABLE), settings).run()


@asynccontextmanager
async def running(work):
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        await stop(task)


async def test_it_waits_for_both_sides_and_outlives_a_restart_of_either(tmp_path, standin, port, caplog):
    caplog.set_level(logging.INFO, "exotherm")
    settings = make_settings(tmp_path)
    async with running(bridge(tmp_path, settings, "modbus", port)), AsyncExitStack() as stack:
        await eventually(lambda: "Waiting for the PLC" in caplog.text)
        async with running(standin.serve_modbus(standin.Cascade(), port)):
            await eventually(lambda: "Waiting for the plant" in caplog.text)
            async with running_plant(tmp_path) as plant:
                await becomes(await plant.client(), "Controller.Active", True)
            plant = await stack.enter_async_context(running_plant(tmp_path))
            instructor = await plant.client()
            await becomes(instructor, "Controller.Active", True)
        await becomes(instructor, "Controller.Shed", True)
        async with running(standin.serve_modbus(standin.Cascade(), port)):
            await becomes(instructor, "Controller.Active", True)
            await instructor.step(1)
            assert await instructor.value("Controller.Sheds") == 1
    assert caplog.text.count("Ready: modbus://") >= 2


async def test_it_never_answers_for_a_plc_whose_program_has_stopped(tmp_path, settings, standin, port):
    async with (
        running(standin.serve_modbus(standin.Cascade(), port)),
        running(bridge(tmp_path, settings, "modbus", port)),
        PlantClient(settings, User.INSTRUCTOR) as instructor,
    ):
        await instructor.call("Sim.Load", "seed: 1")
        await becomes(instructor, "Controller.Active", True)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(standin, "FRAME", -1)
            await instructor.write("Sim.Speed", 1)
            await becomes(instructor, "Controller.Shed", True)
            await instructor.write("Sim.Speed", 0)
            assert "answered no frame" in await instructor.value("Controller.Status")


async def test_it_stops_at_whichever_moment_it_is_told_to(tmp_path, settings, standin, port):
    async with running(standin.serve_modbus(standin.Cascade(), port)):
        for turns in range(1, 60):
            task = asyncio.create_task(bridge(tmp_path, settings, "modbus", port))
            for _ in range(turns):
                await asyncio.sleep(0)
            task.cancel()
            _, left = await asyncio.wait([task], timeout=10)
            await stop(task)
            assert not left, f"after {turns} turns of the event loop"


async def test_an_io_list_is_a_map_by_itself(tmp_path, settings, standin, port):
    plan = load_map(EXAMPLES / "io-list.csv", TABLE, f"modbus://127.0.0.1:{port}")
    async with (
        running(standin.serve_modbus(standin.Cascade(), port)),
        running(Bridge(plan, settings).run()),
        PlantClient(settings, User.INSTRUCTOR) as instructor,
    ):
        await instructor.call("Sim.Load", "seed: 1")
        await becomes(instructor, "Controller.Active", True)
        await instructor.step(5)
        assert await instructor.value("Controller.FeedValve") == pytest.approx(66.7, abs=1)


async def test_a_register_that_the_plc_lacks_names_its_line(tmp_path, settings, standin, port):
    async with running(standin.serve_modbus(standin.Cascade(), port)):
        with pytest.raises(UserError, match=r"line 18: from_plc\[2\]: the PLC refuses holding 40022 .*address.*from 0"):
            await bridge(tmp_path, settings, "modbus", port, "holding 21", "holding 40022")


@pytest.mark.parametrize(
    ("kind", "scaling", "number"),
    [
        ("float32", "", 50),
        ("float32", ", raw: [4, 20]", 12),
        ("float32", ", raw: [4, 20]", 12.3),
        ("int32", ", raw: [0, 27648]", 13824),
    ],
)
async def test_a_command_with_swapped_words_is_not_passed_on_as_a_number(
    tmp_path, standin, port, caplog, kind, scaling, number
):
    (tmp_path / "map.yaml").write_text(
        f"plc: modbus://127.0.0.1:{port}\nheartbeat: {{to_plc: holding 10, from_plc: holding 22}}\nto_plc: []\n"
        f"from_plc: [{{tag: Controller.CoolantValve, at: holding 14, type: {kind}{scaling}}}]"
    )
    plan, read = load_map(tmp_path / "map.yaml", TABLE), []
    async with running(standin.serve_modbus(standin.Cascade(), port)):
        client = AsyncModbusTcpClient("127.0.0.1", port=port, reconnect_delay=0)
        await eventually(client.connect)
        async with modbus.connect(plan) as device:
            for order in ("high_first", "low_first"):
                await client.write_registers(14, to_words(number, kind, order))
                read += await device.read(plan.outputs)
        client.close()
    assert read == pytest.approx([number, math.nan], nan_ok=True)
    assert re.search(rf"line 4.*which is {number} with its words swapped", caplog.text)


async def test_flags_that_are_packed_into_words_go_both_ways(tmp_path, standin, port):
    rows = ["HS100,DI,40001.0,", "LSHH103,DI,40001.15,x", "XV101,DO,40002.1,", "XV102,DO,40002.2,x"]
    (tmp_path / "io.csv").write_text("\n".join(["Tag,I/O,Address,Invert", *rows, "Frame,,40003,", "Heartbeat,,40004,"]))
    plan = load_map(tmp_path / "io.csv", bundled_plant("semi-batch").table, f"modbus://127.0.0.1:{port}")
    async with running(standin.serve_modbus(standin.Cascade(), port)):
        client = AsyncModbusTcpClient("127.0.0.1", port=port, reconnect_delay=0)
        await eventually(client.connect)
        await client.write_registers(1, [0b110])
        async with modbus.connect(plan) as device:
            await device.write(plan.inputs, [plan.inputs[0].to_raw(1), plan.inputs[1].to_raw(0)])
            read = await device.read(plan.outputs)
        assert (await client.read_holding_registers(0)).registers == [0x8001]
        client.close()
    assert [point.from_raw(raw) for point, raw in zip(plan.outputs, read, strict=True)] == [1, 0]


class Logins:
    def get_user(self, iserver, username=None, password=None, certificate=None):
        return Login(UserRole.User) if (username, password) == ("tester", "right") else None


async def test_over_opc_ua_it_checks_trust_the_login_and_each_node(tmp_path, settings, port, monkeypatch, caplog):
    identity, plc = Certificates(tmp_path / "plc").identity("plc"), Server(user_manager=Logins())
    await plc.init()
    await plc.set_application_uri(identity.uri)
    await plc.load_certificate(identity.certificate_path)
    await plc.load_private_key(identity.key_path)
    plc.set_endpoint(f"opc.tcp://127.0.0.1:{port}")
    plc.set_security_policy([ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt])
    await plc.register_namespace("urn:example:plc")
    nodes, names = {}, re.findall(r";s=([\w.]+)", (EXAMPLES / "bridge-opcua.yaml").read_text())
    for name, value in (dict.fromkeys(names, 0.0) | {"Text": "", "Whole": 0, "Locked": 0.0}).items():
        nodes[name] = await plc.nodes.objects.add_variable(ua.NodeId(name, 2), name, value)
        await nodes[name].set_writable(name != "Locked")

    def run(node="TIC101.PV"):
        new = f'user: tester\nencrypt: true\nto_plc:\n  - {{tag: TIC101.PV, at: "ns=2;s={node}"}}'
        return bridge(tmp_path, settings, "opcua", port, 'to_plc:\n  - {tag: TIC101.PV, at: "ns=2;s=TIC101.PV"}', new)

    async with plc, PlantClient(settings, User.INSTRUCTOR) as instructor:
        await instructor.call("Sim.Load", "seed: 1")
        monkeypatch.setenv("PLC_PASSWORD", "wrong")
        async with asyncio.timeout(60):
            refused = asyncio.create_task(run())
            await eventually(lambda: "exotherm trust" in caplog.text)
            Certificates(settings.state_dir).trust(identity.certificate)
            with pytest.raises(UserError, match="the PLC refuses tester"):
                await refused
            monkeypatch.setenv("PLC_PASSWORD", "right")
            for node, cause in {
                "Gone": "BadNodeIdUnknown",
                "Text": "String",
                "Whole": "decimals",
                "Locked": "write",
            }.items():
                with pytest.raises(UserError, match=f"line 7: .*{cause}"):
                    await run(node)
        async with running(run()):
            await nodes["Echo"].write_value(float(await eventually(nodes["Frame"].read_value)))
            await becomes(instructor, "Controller.Active", True)
            assert await nodes["TIC101.PV"].read_value() == 350
