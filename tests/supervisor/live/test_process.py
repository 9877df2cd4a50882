import json
import subprocess
import sys
from contextlib import contextmanager

from tests.live import becomes
from tests.supervised import FOULING, control_room


@contextmanager
def supervisor_process(room):
    command = [sys.executable, "-m", "exotherm", "supervisor", "--state-dir", room.settings.state_dir]
    with subprocess.Popen(command, cwd=room.settings.state_dir, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


async def test_after_kill_9_the_record_is_whole_and_a_new_supervisor_takes_over_in_mid_run(tmp_path):
    async with control_room(tmp_path, supervisor=False) as room:
        with supervisor_process(room) as process:
            await becomes(room.instructor, "Supervisor.Attached", True, 120)
            await room.new_run("auto", FOULING | {"over_min": 4})
            while await room("FIC101.SP") == 100:
                await room.instructor.step(1)
            await room.tool("recommend_shutdown", reason="It is fouling.")
            process.kill()
            assert process.stdout.read().count("The planner runs alone") == 1
        await becomes(room.instructor, "Supervisor.Attached", False)
        held = await room("FIC101.SP")
        assert held in [write["setpoints"].get("FIC101.SP") for write in room.audit("write")]
        await room.instructor.step(3)
        assert await room("FIC101.SP") <= held
        assert "Supervisor.SILENT" in [alarm.alarm for alarm in await room.operator.alarms() if alarm.active]

        log = tmp_path / "supervisor" / "audit.jsonl"
        whole = len(room.audit())
        log.write_bytes(log.read_bytes() + b'{"version": 1, "kind": "wri')
        await room.start_supervisor()
        await room.instructor.step(240)
        assert not await room("SIS.Tripped")
        assert not await room("Supervisor.ShutdownAdvised")
        assert any(record["kind"] == "write" for record in room.audit()[whole:])
        assert json.loads(log.read_bytes().splitlines()[-1])["version"] == 1


async def test_what_it_has_learned_outlasts_a_restart_of_itself_and_of_the_twin_but_not_the_run(tmp_path):
    """A newcomer would need far longer than three seconds to find this fault."""

    async def diagnosis_after_a_start(room):
        await room.start_supervisor()
        await room.instructor.step(3)
        return await room("Supervisor.Diagnosis")

    async with control_room(tmp_path) as room:
        await room.new_run("advisory", FOULING | {"at_min": 1, "size": -6}, seconds=150)
        assert "heat_transfer change" in await room("Supervisor.Diagnosis")
        assert "heat_transfer change" in await diagnosis_after_a_start(room)
    async with control_room(tmp_path, supervisor=False) as room:
        assert "heat_transfer change" in await diagnosis_after_a_start(room)
        await room.stop_supervisor()
        await room.new_run("advisory", seconds=160)
        assert await diagnosis_after_a_start(room) == "no fault"
