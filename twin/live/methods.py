"""What each method of `twin.tags.methods` does to the live plant."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from twin.config.scenario import bundled_scenarios, load_scenario, parse_fault, parse_scenario
from twin.errors import Refusal, Refused, choose
from twin.history.records import EventKind
from twin.live.plant import LivePlant
from twin.live.saved import capture, from_text, to_text
from twin.opcua.backend import Caller
from twin.plc.safety import is_outside
from twin.simulation.simulation import Simulation
from twin.tags.declarations import SupervisorMode
from twin.tags.hil import HEARTBEAT
from twin.tags.methods import MAX_STEP_S, NOTE_KINDS, SCRIPTED

START_WITHIN_S = 10.0


class Methods:
    def __init__(self, plant: LivePlant) -> None:
        self._plant, supervisor = plant, plant.supervisor
        self.by_name: dict[str, Callable[..., Any]] = {
            **{name: partial(self._scripted, name) for name in SCRIPTED},
            "SIS.Reset": self._reset,
            "SIS.Attach": lambda caller, digest: plant.interlock.attach(caller, digest, plant.simulation.plant.digest),
            "SIS.Answer": self._answer_scan,
            "Supervisor.Approve": lambda caller, name: supervisor.rule(caller, name, True),
            "Supervisor.Reject": lambda caller, name: supervisor.rule(caller, name, False),
            "Supervisor.Request": supervisor.request,
            "Supervisor.Attach": self._attach_supervisor,
            "Supervisor.Receive": supervisor.receive,
            "Supervisor.Answer": self._answer_frame,
            "Supervisor.Submit": supervisor.submit,
            "Supervisor.Reply": supervisor.reply,
            "Supervisor.Note": self._note,
            "Controller.Watch": self._watch,
            "Controller.Exchange": self._exchange,
            "Sim.Step": self._step,
            "Sim.Inject": self._inject,
            "Sim.Simulate": lambda caller, text: plant.calibrator.set(text),
            "Sim.Load": self._load,
            "Sim.Describe": lambda caller: plant.table.to_json(),
            "Sim.Snapshot": lambda caller: to_text(capture(plant.simulation, plant.alarms)),
            "Sim.Restore": self._restore,
        }

    def _scripted(self, method: str, caller: Caller, *arguments: Any) -> None:
        self._plant.simulation.call(method, *arguments)

    def _reset(self, caller: Caller) -> None:
        """Our interlock's permissive is needed only if the plant is tripped and no outside PLC is its safety system."""
        simulation = self._plant.simulation
        is_ours = simulation.state.tripped and not is_outside(simulation.values, simulation.truth)
        simulation.reset(self._plant.interlock.check_reset() if is_ours else 0)

    def _answer_scan(self, caller: Caller, frame: int, demand: int, permissive: bool) -> Any:
        plant, link = self._plant, self._plant.interlock
        link.answer(caller, frame, demand, permissive)
        if not plant.started.is_set():
            plant.start_if_ready()
            plant.publish()
        elif plant.pacer.lockstep:
            plant.pacer.poke()
        return link.outbox.take()

    def _attach_supervisor(self, caller: Caller, digest: str) -> None:
        self._plant.supervisor.attach(caller, digest, self._plant.simulation.plant)
        self._plant.start_if_ready()
        self._plant.pacer.poke_soon()

    def _answer_frame(self, caller: Caller, frame: int) -> None:
        self._plant.supervisor.answer(caller, frame)
        if self._plant.pacer.lockstep:
            self._plant.pacer.poke()

    def _note(self, caller: Caller, kind: str, text: str) -> None:
        self._plant.supervisor.partner.check(caller)
        self._plant.note(EventKind.SYSTEM, f"Supervisor.{choose(kind, NOTE_KINDS, 'kind')}", text)

    async def _watch(self, caller: Caller, after: int) -> str:
        await self._plant.controller.next_frame(after)
        return self._plant.controller.frame(self._plant.run)

    def _exchange(self, caller: Caller, *commands: Any) -> Any:
        values = dict(zip((*self._plant.table.valves, HEARTBEAT), commands, strict=True))
        self._plant.command(caller, values, reads_tags=False)
        return self._watch(caller, values[HEARTBEAT])

    def _step(self, caller: Caller, seconds: float) -> Any:
        scan_s = self._plant.simulation.plant.scan_s
        scans = round(min(max(seconds, 0), MAX_STEP_S) / scan_s)
        if not 0 <= seconds <= MAX_STEP_S or (seconds and not scans):
            raise Refused(
                Refusal.OUT_OF_RANGE, f"Sim.Step cannot be {seconds:g}. Allowed: {scan_s:g} to {MAX_STEP_S} s."
            )
        return self._plant.pacer.step(scans) if self._plant.started.is_set() else self._step_once_started(scans)

    async def _step_once_started(self, scans: int) -> None:
        try:
            async with asyncio.timeout(START_WITHIN_S):
                await self._plant.started.wait()
        except TimeoutError:
            missing = "supervisor" if self._plant.interlock.attached else "interlock"
            raise Refused(Refusal.WRONG_MODE, f"The plant waits for its {missing}. Run: exotherm {missing}") from None
        await self._plant.pacer.step(scans)

    def _inject(self, caller: Caller, text: str) -> None:
        simulation = self._plant.simulation
        simulation.inject(parse_fault(text, simulation.table, simulation.time_s / 60))

    async def _load(self, caller: Caller, text: str) -> None:
        """Only a bundled name is looked up: a client must not be able to make the twin open a file."""
        old = self._plant.simulation

        def build() -> Simulation:
            bundled = bundled_scenarios(old.table.kind).get(text.strip().lower())
            scenario = load_scenario(str(bundled), old.table) if bundled else parse_scenario(text, old.table)
            simulation = Simulation(old.plant, scenario)
            simulation.model.prepare()
            return simulation

        simulation = await asyncio.to_thread(build)
        simulation.state.supervisor_mode = SupervisorMode(int(self._plant.simulation.state.supervisor_mode))
        self._plant.load(simulation, None, "A new run began.")

    async def _restore(self, caller: Caller, text: str) -> None:
        simulation, alarms = await asyncio.to_thread(from_text, text, self._plant.simulation.plant)
        self._plant.load(simulation, alarms, "A new run began, from a snapshot.")
