"""A paused live plant with a real supervisor, and what its users do with it."""

import asyncio
import json
from contextlib import asynccontextmanager

from supervisor.live.process import serve
from supervisor.live.reporting.audit import audit_path, read_audit
from tests.live import becomes, make_settings, running_plant, stop
from twin.tags.declarations import User

FOULING = {"kind": "change", "target": "heat_transfer", "size": -30, "over_min": 1}


class ControlRoom:
    """Has a client for each of `instructor`, `operator`, `agent` and `viewer`."""

    def __init__(self, plant):
        self.plant, self.settings, self._supervisor = plant, plant.settings, None
        self._ended_runs = set()

    async def start_supervisor(self, **model):
        """Replaces the one that is running. `model` is that section of the settings."""
        await self.stop_supervisor()
        settings = make_settings(self.settings.state_dir, port=self.plant.port, model=model).model_copy(
            update={"plant": self.settings.plant}
        )
        self._supervisor = asyncio.create_task(serve(settings))
        await becomes(self.instructor, "Supervisor.Attached", True, 120)

    async def stop_supervisor(self):
        if self._supervisor:
            await stop(self._supervisor)
            self._supervisor = None
            await becomes(self.instructor, "Supervisor.Attached", False)

    async def new_run(self, mode, *faults, seconds=2):
        self._ended_runs.add(await self("Sim.Run"))
        await self.instructor.call("Sim.Load", json.dumps({"faults": [{"at_min": 0} | fault for fault in faults]}))
        await self.operator.write("Supervisor.Mode", ["advisory", "supervised", "auto"].index(mode))
        await self.instructor.step(seconds)

    def audit(self, *kinds):
        """The records since `new_run`, without any that an earlier run's work left late."""
        path = audit_path(self.settings.state_dir)
        records = [each for each in read_audit(path) if each["run"] not in self._ended_runs] if path.exists() else []
        return [record for record in records if not kinds or record["kind"] in kinds]

    async def __call__(self, tag):
        return await self.instructor.value(tag)

    async def step_until(self, tag, most_s=200):
        for _ in range(most_s):
            await self.instructor.step(1)
            if value := await self(tag):
                return value
        raise AssertionError(f"{tag} stayed empty for {most_s} s")

    async def tool(self, name, /, user=None, **arguments):
        return json.loads(
            await (user or self.agent).request("tool", json.dumps({"name": name, "arguments": arguments}))
        )

    async def propose(self, setpoints, **more):
        return await self.tool("propose_setpoints", setpoints=setpoints, reason="a test", **more)

    async def ask(self, question, user=None, conversation=None):
        payload = json.dumps({"question": question, "conversation": conversation})
        return json.loads(await (user or self.operator).request("ask", payload))["answer"]


@asynccontextmanager
async def control_room(state_dir, supervisor=True, plant_changes=None, **model):
    async with running_plant(state_dir, plant=plant_changes or {}) as plant:
        room = ControlRoom(plant)
        for user in (User.INSTRUCTOR, User.OPERATOR, User.AGENT, User.VIEWER):
            setattr(room, user.value, await plant.client(user))
        try:
            if supervisor:
                await room.start_supervisor(**model)
            yield room
        finally:
            await room.stop_supervisor()
