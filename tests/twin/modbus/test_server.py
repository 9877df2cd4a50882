"""The Modbus server, against mbpoll as an independent master and against raw requests."""

import asyncio
import csv
import json
import math
import re
import struct
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner
from pymodbus.client import AsyncModbusTcpClient

from exotherm.cli import main
from tests.live import becomes, make_settings, plant_in_thread, running_plant, stop
from tests.programs import require_program
from tests.simulated import TABLE
from tests.twin.wiring.test_io_list import LIST
from twin.client import PlantClient
from twin.config.settings import bundled_plant
from twin.modbus.registers import ADDRESSES, register_map
from twin.tags.declarations import Tag, User
from twin.tags.table import TagTable

ILLEGAL_FUNCTION, ILLEGAL_ADDRESS, ILLEGAL_VALUE = 1, 2, 3


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    with plant_in_thread(tmp_path_factory.mktemp("plant"), modbus={"port": 0}) as plant:
        yield plant.settings


@pytest.fixture
async def instructor(settings):
    async with PlantClient(settings, User.INSTRUCTOR) as client:
        await client.call("Sim.Load", "seed: 1")
        client.port = await client.value("Controller.ModbusPort")
        yield client


async def mbpoll(port, address, kind, *more):
    require_program("mbpoll")
    command = ["mbpoll", "-1", "-0", "-o", "10", "-p", str(port), "-r", str(address), "-t", kind, "127.0.0.1", *more]
    done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return {int(at): float(value) for at, value in re.findall(r"\[(\d+)\]:\s+(\S+)", done.stdout)}


async def ask(port, *messages):
    """The replies to requests that are sent in one piece."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(b"".join(struct.pack(">HHHB", 7, 0, len(message) + 1, 255) + message for message in messages))
    replies = [await reader.readexactly((await reader.readexactly(7))[5] - 1) for _ in messages]
    writer.close()
    return replies


def write(address, payload):
    return struct.pack(">BHHB", 16, address, len(payload) // 2, len(payload)) + payload


def shuffled(number, order):
    return bytes(struct.pack(">f", number)["ABCD".index(letter)] for letter in order)


def test_addresses_stay_when_tags_are_added_or_missing():
    known = {tag.name: address for address, tag in register_map(TABLE).items()}
    assert [known[name] for name in ("Controller.CoolantValve", "Controller.Frame", "TIC101.PV")] == [0, 6, 16]
    assert set(known) <= set(ADDRESSES.read_text().split()), "run: python -m twin.modbus.registers"
    assert not [name for name in known if name.startswith("Truth")]
    first, *others = TABLE.own.units
    changed = TagTable(
        replace(
            TABLE.own,
            units=(
                replace(first, tags=(Tag("TI100.PV", ""), *(t for t in first.tags if t.name != "TIC101.KC"))),
                *others,
            ),
        )
    )
    after = {tag.name: address for address, tag in register_map(changed).items()}
    assert after.pop("TI100.PV") > max(known.values())
    assert after.items() <= known.items()


def test_another_plant_has_a_block_for_each_kind_of_tag_and_grows_without_moving_any(tmp_path):
    more = "extends: van-de-vusse\ninstruments: {TT9: {measures: R101.T, unit: °C}}"
    (tmp_path / "more.yaml").write_text(more, encoding="utf-8")
    table = bundled_plant("van-de-vusse").table
    before = {address: tag.name for address, tag in register_map(table).items()}
    after = {address: tag.name for address, tag in register_map(bundled_plant(tmp_path / "more.yaml").table).items()}
    assert [name for address, name in before.items() if address < 1000] == ["Controller.Heartbeat", *table.valves]
    assert (before[1000], before[1010]) == ("Controller.Frame", "TIC101.PV")
    assert sorted(set(before.values())) == sorted(before.values())
    assert {tag.name for tag in table.measured} <= set(before.values())
    assert {address: name for address, name in before.items() if address < 4000}.items() < after.items()


async def test_mbpoll_reads_every_printed_register_as_opc_ua_gives_it(instructor):
    await instructor.step(3)
    rows = list(csv.DictReader(CliRunner().invoke(main, ["registers", "--csv"]).output.splitlines()))
    end, read = int(rows[-1]["address"]) + 2, {"float32": {}, "uint32": {}}
    for first in range(0, end, 120):
        count = str(min(120, end - first) // 2)
        read["float32"] |= await mbpoll(instructor.port, first, "3:float", "-B", "-c", count)
        read["uint32"] |= await mbpoll(instructor.port, first, "4:int", "-B", "-c", count)
    readings = await instructor.read()
    for row in rows:
        if not row["tag"].startswith("History."):  # these move in a paused plant too
            expected, got = readings[row["tag"]].value or 0, read[row["type"]][int(row["address"])]
            assert got % 2**32 == pytest.approx(expected % 2**32, rel=1e-5 if row["type"] == "float32" else 0), row


async def test_mbpoll_takes_over_with_a_new_connection_for_each_request(instructor):
    await mbpoll(instructor.port, 0, "4:float", "-B", "42.5", "61.25")
    frame = (await mbpoll(instructor.port, 6, "4:int", "-B"))[6]
    await mbpoll(instructor.port, 4, "4:int", "-B", str(int(frame)))
    assert await mbpoll(instructor.port, 8, "1") == {8: 1}
    assert await mbpoll(instructor.port, 0, "4:float", "-B", "-c", "2") == {0: 42.5, 2: 61.25}
    await instructor.step(0)
    assert await instructor.value("Controller.Active")


async def test_mbpoll_takes_over_with_nothing_but_16_bit_registers(instructor):
    rows = csv.DictReader(CliRunner().invoke(main, ["registers", "--csv", "--16-bit"]).output.splitlines())
    row = next(row for row in rows if row["tag"] == "TIC101.PV")
    assert (row["address"], row["raw"], row["range"]) == ("7008", "0 to 27648", "270 to 470")
    assert await mbpoll(instructor.port, 7008, "3") == {7008: round(80 / 200 * 27648)}
    await mbpoll(instructor.port, 7000, "4", "6912")
    await mbpoll(instructor.port, 7002, "4", str(int((await mbpoll(instructor.port, 7003, "4"))[7003])))
    assert await mbpoll(instructor.port, 7004, "0") == await mbpoll(instructor.port, 7004, "1") == {7004: 1}
    assert await mbpoll(instructor.port, 0, "4:float", "-B") == {0: 25}


async def test_an_io_list_takes_the_place_of_the_map(tmp_path):
    (tmp_path / "io.csv").write_text(LIST, encoding="utf-8")
    async with running_plant(tmp_path, modbus={"port": 0, "io_list": str(tmp_path / "io.csv")}) as plant:
        instructor = await plant.client()
        port = await instructor.value("Controller.ModbusPort")
        inputs = await mbpoll(port, 0, "3", "-c", "5")
        assert (inputs[0], inputs[3]) == (4000 + 160 * 76.85, 0)
        await mbpoll(port, 1, "0", "1")  # the beacon, which the plant does not have
        await mbpoll(port, 0, "4", "13824", str(int(inputs[4])))
        await instructor.call("SIS.Trip")
        assert await instructor.value("Controller.FeedValve") == 50
        assert await mbpoll(port, 0, "1") == {0: 1}
        assert await ask(port, struct.pack(">BHH", 3, 16, 2)) == [bytes([0x83, ILLEGAL_ADDRESS])]


async def test_mbpoll_is_a_safety_plc_through_coils(tmp_path):
    wiring = {"modbus": {"port": 0}, "controller": {"safety_system": "outside"}}
    async with running_plant(tmp_path, plant="semi-batch", **wiring) as plant:
        instructor = await plant.client()
        port, outputs = await instructor.value("Controller.ModbusPort"), instructor.table.safety_outputs
        at = {tag.name: 7000 + address // 2 for address, tag in register_map(instructor.table).items()}
        await mbpoll(port, min(at[name] for name in outputs.values()), "0", *"1" * len(outputs))
        await mbpoll(port, at["SafetyPLC.XV102"], "0", "0")
        (frame,) = (await mbpoll(port, at["Controller.Frame"], "3")).values()
        await mbpoll(port, at["Controller.Heartbeat"], "4", str(int(frame)))
        stepping = asyncio.create_task(instructor.step(0.5))
        await becomes(instructor, "XV102.Tripped", True)
        await stop(stepping)
        tripped = {name: [*(await mbpoll(port, at[f"{name}.Tripped"], "1")).values()] for name in outputs}
    assert tripped == {name: [name == "XV102"] for name in outputs}


async def test_modbus_is_off_unless_asked_for_and_the_word_order_is_a_setting(tmp_path):
    assert make_settings(tmp_path).modbus.port is None
    async with running_plant(tmp_path, interlock=False, modbus={"port": 0, "word_order": "low_first"}) as plant:
        viewer = await plant.client(User.VIEWER)
        port = await viewer.value("Controller.ModbusPort")
        assert await mbpoll(port, 28, "4:float") == {28: 350}
        await mbpoll(port, 0, "4:float", "12.3")
        assert await mbpoll(port, 0, "4:float") == {0: 12.3}


@pytest.mark.parametrize(
    ("request_", "exception"),
    [
        (struct.pack(">BHH", 6, 0, 0x4248), ILLEGAL_ADDRESS),
        (write(0, b"\x42\x48"), ILLEGAL_ADDRESS),
        (write(1, struct.pack(">f", 50)), ILLEGAL_ADDRESS),
        (write(0, struct.pack(">fH", 50, 0x4248)), ILLEGAL_ADDRESS),
        (write(0, struct.pack(">ff", 50, 100.5)), ILLEGAL_VALUE),
        (write(0, struct.pack(">ff", 50, math.nan)), ILLEGAL_VALUE),
        (write(0, struct.pack(">ffII", 50, 50, 1, 1)), ILLEGAL_ADDRESS),
        (write(28, struct.pack(">f", 340)), ILLEGAL_ADDRESS),
        (write(60_000, struct.pack(">f", 1)), ILLEGAL_ADDRESS),
        (struct.pack(">BHHHHBf", 23, 60_000, 2, 0, 2, 4, 50), ILLEGAL_ADDRESS),
        (struct.pack(">BHH", 3, 0, 126), ILLEGAL_VALUE),
        (struct.pack(">BHHH", 22, 0, 0, 0x4248), ILLEGAL_FUNCTION),
        (struct.pack(">BHH", 5, 0, 0xFF00), ILLEGAL_ADDRESS),
        (struct.pack(">BHH", 5, 14, 0xFF00), ILLEGAL_ADDRESS),
        (struct.pack(">BHH", 5, 0, 1), ILLEGAL_VALUE),
        (struct.pack(">BHHBB", 15, 0, 9, 1, 0), ILLEGAL_VALUE),
        (struct.pack(">BHH", 15, 0, 1), ILLEGAL_VALUE),
        (struct.pack(">BHH", 3, 6999, 2), ILLEGAL_ADDRESS),
        (b"\x10\x00", ILLEGAL_VALUE),
        (b"\x03", ILLEGAL_VALUE),
        (struct.pack(">BHH", 3, 0, 0), ILLEGAL_VALUE),
        (struct.pack(">BHH", 2, 0, 2001), ILLEGAL_VALUE),
        (write(0, b""), ILLEGAL_VALUE),
        (write(0, struct.pack(">ff", 50, 50))[:-4], ILLEGAL_VALUE),
        (struct.pack(">BHHBf", 16, 0, 2, 2, 50), ILLEGAL_VALUE),
        (struct.pack(">BHHHHBf", 23, 0, 0, 0, 2, 4, 50), ILLEGAL_VALUE),
        *((write(0, shuffled(percent, "CDAB")), ILLEGAL_VALUE) for percent in (50, 100, 0.5, 33.3, 12.3, 61.25)),
        (write(2, shuffled(50, "DCBA")), ILLEGAL_VALUE),
        (write(2, shuffled(32, "BADC")), ILLEGAL_VALUE),
        (write(0, struct.pack(">I", 50)), ILLEGAL_VALUE),
        (write(0, struct.pack(">HH", 50, 0)), ILLEGAL_VALUE),
    ],
)
async def test_a_refused_request_changes_nothing(instructor, request_, exception):
    look = struct.pack(">BHH", 3, 0, 36)
    before, reply, after = await ask(instructor.port, look, request_, look)
    assert reply == bytes([request_[0] | 0x80, exception])
    assert before == after


async def test_swapped_words_are_named_and_the_heartbeat_then_takes_no_valve(instructor):
    _, frame = await ask(instructor.port, write(0, shuffled(50, "CDAB")), struct.pack(">BHH", 3, 6, 2))
    await ask(instructor.port, write(4, frame[2:]))
    await instructor.step(0)
    assert not await instructor.value("Controller.Active")
    assert "which is 50 with its words swapped" in await instructor.value("Controller.Status")


async def test_a_command_that_dies_away_to_zero_is_never_refused(instructor):
    commands = [write(0, struct.pack(">f", 80 * 0.9**step)) for step in range(1100)]
    assert set(await ask(instructor.port, *commands)) == {struct.pack(">BHH", 16, 0, 2)}


async def test_pymodbus_writes_and_reads_in_one_request(instructor):
    async with AsyncModbusTcpClient("127.0.0.1", port=instructor.port, timeout=10) as client:
        words = client.convert_to_registers(42.5, client.DATATYPE.FLOAT32)
        reply = await client.readwrite_registers(read_address=0, read_count=2, write_address=0, values=words)
        registers = (await client.read_input_registers(0, count=100)).registers
        bits = (await client.read_discrete_inputs(1, count=19)).bits
    assert reply.registers == registers[:2] == words
    assert bits[1:19:2] == [any(registers[at : at + 2]) for at in range(2, 20, 2)]


async def test_bad_quality_reads_as_nan_and_sets_the_next_bit(instructor):
    await instructor.call("Sim.Inject", "{kind: fail, target: TIC101}")
    value, bits = await ask(instructor.port, struct.pack(">BHH", 4, 16, 2), struct.pack(">BHH", 2, 16, 4))
    assert math.isnan(struct.unpack(">f", value[2:])[0])
    assert bits[2] == 0b0110


async def test_refusals_are_audited_but_cannot_flood_the_journal(instructor):
    await asyncio.sleep(1)
    began = datetime.now(UTC)
    await ask(instructor.port, *[write(28, struct.pack(">f", 340))] * 50)
    refusals = [event.message for event in await instructor.event_history(began) if event.user == "controller"]
    assert 1 <= len(refusals) < 25
    assert "controller may not write TIC101.SP" in refusals[0]


async def test_another_protocol_is_hung_up_on(instructor):
    reader, writer = await asyncio.open_connection("127.0.0.1", instructor.port)
    writer.write(b"POST / HTTP/1.1\r\n\r\n")
    assert await reader.read() == b""
    writer.close()


IN_A_NAMESPACE = """
import asyncio, json, sys
from tests.live import running_plant

async def main():
    modbus = {"port": 5020, "peers": ["192.0.2.0/30"]}
    async with running_plant(sys.argv[1], interlock=False, host="0.0.0.0", modbus=modbus):
        answered = {}
        for source in ("192.0.2.2", "192.0.2.9", "127.0.0.1"):
            reader, writer = await asyncio.open_connection("192.0.2.2", 5020, local_addr=(source, 0))
            writer.write(bytes.fromhex("000100000006010300100002"))
            answered[source] = (await asyncio.gather(reader.read(99), return_exceptions=True))[0] not in (b"",) \\
                and not reader.exception()
        print(json.dumps(answered))

asyncio.run(main())
"""


def test_beyond_loopback_only_listed_peers_are_served(tmp_path, request):
    require_program("unshare")
    network = "ip link set lo up && ip addr add 192.0.2.2/32 dev lo && ip addr add 192.0.2.9/32 dev lo"
    if subprocess.run(["unshare", "-rn", "sh", "-c", network], capture_output=True).returncode:
        pytest.skip("network namespaces are not allowed here")
    command = ["unshare", "-rn", "sh", "-c", f'{network} && exec "$@"', "sh", sys.executable, "-c", IN_A_NAMESPACE]
    printed = subprocess.check_output([*command, tmp_path], cwd=request.config.rootpath)
    assert json.loads(printed) == {"192.0.2.2": True, "192.0.2.9": False, "127.0.0.1": True}
