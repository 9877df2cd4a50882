"""The twin's end of an outside controller: a frame goes out after each scan, and commands come back with its number."""

import asyncio
import json
import math
import time
from collections import OrderedDict
from collections.abc import Callable, Mapping

from twin.config.sections.hil import ControllerSettings
from twin.errors import Refusal, Refused
from twin.live.links.lockstep import Partner
from twin.live.links.safety_plc import SafetyOutputs
from twin.opcua.backend import Caller
from twin.plc import outside
from twin.plc.forces import is_forced
from twin.simulation.simulation import Columns, Simulation
from twin.tags.declarations import Cause, User, Value
from twin.tags.hil import FRAME, HEARTBEAT, LAST_FRAME

MAX_HOLD_S = 0.25  # the longest wait for a new frame, well inside a Modbus master's timeout

Tell = Callable[[str, bool], None]


class ControllerLink(Partner):
    """The first controller to echo a frame is the active one, until it leaves or falls silent.

    `tell` gets each transfer of the valves in words, and whether it was a failure.
    """

    def __init__(self, settings: ControllerSettings, clock: Callable[[], float], simulation: Simulation, tell: Tell):
        super().__init__("controller", settings.watchdog_s, clock)
        self._settings, self._tell = settings, tell
        self._measured = Columns(simulation.table, simulation.table.measured)
        self._valves, self._safety = simulation.table.valves, SafetyOutputs(settings, simulation)
        self._names = [tag.name for tag in self._measured.tags]
        self._frames: OrderedDict[int, tuple[int, float]] = OrderedDict()  # unanswered: each one's scan and wall time
        self._waiters: list[asyncio.Future[None]] = []
        self._author: Caller | None = None
        self._commands: dict[str, float] = {}
        self._refusals: dict[str, str] = {}
        self._heartbeat, self._stood_still = 0, False
        self._disconnected_at: float | None = None
        self._was_lockstep, self._handed_back_at = False, -1.0
        self.reads_tags = True  # rather than frames, so lockstep must publish every scan
        self.restart(simulation)

    def restart(self, simulation: Simulation) -> None:
        """A new run starts under the built-in cascade. A controller that is still there takes over as it answers."""
        self._simulation, self._hold = simulation, simulation.state.outside
        if self._disconnected_at is not None:
            self.holder = None
        self._forget()
        self._safety.restart(simulation, self.holder is not None)
        # This controller had the restored plant, so valves that it shut itself do not block its take-over.
        self._resuming = bool(self._hold.active and self.holder)
        self._left = self._hand_back() if self._hold.active else ""
        self._active, self._lost, self._complaint, self._sheds = False, "", "", 0
        self._heartbeat = self._heartbeat if self.holder else 0
        self._delay_s = self._response_ms = 0.0
        self.send()

    def _forget(self) -> None:
        self._commands, self._refusals = {}, {}
        self._steps: dict[str, float] | None = None
        self._answered_scan: int | None = None
        self._taken_s = 0.0
        self._frames.clear()
        self.forget_frames()

    def send(self) -> None:
        """Call it after each scan."""
        self.issued = self.issued % LAST_FRAME + 1
        now = time.monotonic()
        self._frames[self.issued] = (self._simulation.scans, now)
        oldest_scan = self._simulation.scans - self._settings.watchdog_s * self._simulation.plant.scans_per_second
        while next(iter(self._frames.values()))[0] < oldest_scan:
            self._frames.popitem(last=False)
        if self.holder:
            self._unanswered.append((self.issued, self._clock()))
        if self._active and not self._hold.active:
            self._active = False
            self._tell("The trip took the valves from the outside controller.", False)
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            _wake(waiter)

    async def next_frame(self, after: int) -> None:
        """Return once the frame is no longer `after`, or soon anyway."""
        if after == self.issued:
            loop = asyncio.get_running_loop()
            self._waiters = [*(other for other in self._waiters if not other.done()), waiter := loop.create_future()]
            timer = loop.call_later(MAX_HOLD_S, _wake, waiter)
            await waiter
            timer.cancel()

    def frame(self, run: int) -> str:
        """Every measured tag as JSON, with null where the quality is Bad."""
        numbers = [
            None if math.isnan(number) else number for number in self._measured(self._simulation.values).tolist()
        ]
        return json.dumps({FRAME: self.issued, "Sim.Run": run, **dict(zip(self._names, numbers, strict=True))})

    def write(self, caller: Caller, values: Mapping[str, object]) -> None:
        """Commands and the heartbeat, all or none. After a refused command, heartbeats count only once it is valid.

        A value that could not be decoded comes as its refusal.
        """
        table, checked = self._simulation.table, {}
        is_controller = caller.user == User.CONTROLLER
        if is_controller and self.holder not in (None, caller) and not self._has_gone():
            raise Refused(Refusal.WRONG_MODE, "The plant already has an outside controller.")
        if is_controller and caller is not self._author:
            self._author, self._commands, self._refusals, self._stood_still = caller, {}, {}, False
            self._safety.written.clear()
        for name, value in values.items():
            try:
                if isinstance(value, Refused):
                    raise value
                checked[name] = table.check_write(table.find(name), value, caller.user)
            except Refused as refusal:
                if is_controller and (name in self._valves or name in self._safety.elements):
                    self._refusals[name] = str(refusal)
                raise
        if caller is self.holder:
            self._disconnected_at = None
        for name in self._valves.keys() & checked.keys():
            self._commands[name] = checked[name]
            self._refusals.pop(name, None)
        for name in self._safety.elements.keys() & checked.keys():
            self._safety.written[name] = bool(checked[name])
            self._refusals.pop(name, None)
        if HEARTBEAT in checked:
            self._beat(caller, int(checked[HEARTBEAT]))

    def _beat(self, caller: Caller, frame: int) -> None:
        repeated, self._heartbeat = frame == self._heartbeat, frame
        # Frame numbers wrap around, so an unchanged heartbeat must not count as an answer to the new frame.
        self._stood_still = repeated and (self._stood_still or frame not in self._frames)
        if self._refusals or self._stood_still:
            return
        if frame not in self._frames:
            self._complaint = f"its heartbeat {frame} is not a recent {FRAME}, which it must echo"
            return
        self._answered_scan, issued_at = self._frames[frame]
        self._response_ms, self._complaint = (time.monotonic() - issued_at) * 1000, ""
        while next(iter(self._frames)) != frame:
            self._frames.popitem(last=False)
        if caller is not self.holder:
            self.holder, self._disconnected_at = caller, None
            if self._safety.wanted:
                self._lost = ""
                self._tell("An outside PLC is the safety system.", False)
            self._unanswered.clear()
            self._unanswered.extend((number, self._clock()) for number in self._frames)
        self.answer(frame)
        self.transfer()

    def transfer(self) -> None:
        """Hand the valves over or back, if that is due."""
        state = self._simulation.state
        if self._hold.active and not self._hold.enabled:
            self._give_back()
            off = "Controller.Enabled is off, so the built-in cascade has the valves."
            self._tell(f"{off} {self._left}".rstrip(), False)
        elif self._answered_scan is not None and not self._hold.active and self._may_take_over():
            outside.take_over(self._simulation.values, self._simulation.truth)
            self._resuming, self._left = False, ""
            self._active, self._steps, self._lost, self._taken_s = True, None, "", state.time_s
            self._tell("An outside controller took over the valves.", False)
        if not self._hold.enabled:
            self._lost = ""

    def _objection(self) -> str | None:
        return outside.objection(self._simulation.values, self._simulation.truth)

    def _may_take_over(self) -> bool:
        if self._safety.is_in_use and not self._commands:
            return False  # a safety PLC leaves the loops alone
        state = self._simulation.state
        return not self._objection() or (self._resuming and self._untouched and not state.tripped)

    @property
    def _untouched(self) -> bool:
        """No operator has acted since the valves were handed back."""
        return self._simulation.state.overrides == self._handed_back_at

    def _hand_back(self) -> str:
        simulation = self._simulation
        self._handed_back_at = simulation.state.overrides
        outputs = {self._valves[name]: command for name, command in self._commands.items()}
        return outside.hand_back(simulation.values, simulation.truth, outputs)

    def _give_back(self, hold: bool = False) -> None:
        """To `hold` is to leave the loops in MAN, for an operator or for the controller's return."""
        self._simulation.state.overrides += 1
        self._active, self._left = False, "" if hold else self._hand_back()
        if hold:
            self._hold.active, self._handed_back_at = False, self._simulation.state.overrides

    def apply(self) -> None:
        """Call it before each scan. A valve with no command stays where it is."""
        if self.holder is None:
            return
        self._safety.apply(present=True)
        self.transfer()
        simulation = self._simulation
        if self._answered_scan is not None:
            self._delay_s = (simulation.scans + 1 - self._answered_scan) / simulation.plant.scans_per_second
        if not self._hold.active:
            return
        if self._steps is None:
            self._steps = {
                name: float(simulation.read(self._valves[name])) - wanted for name, wanted in self._commands.items()
            }
        balance_s = self._settings.balance_s
        left = max(1 - (simulation.time_s - self._taken_s) / balance_s, 0.0) if balance_s else 0.0
        for name, wanted in self._commands.items():
            output = simulation.table.tags[self._valves[name]]
            if not is_forced(simulation.values, simulation.table, output):
                balanced = wanted + left * self._steps.get(name, 0.0)
                simulation.values[simulation.table.place(output.name)] = min(max(balanced, output.low), output.high)

    def watch(self, lockstep: bool) -> bool:
        """True at the moment that the controller is found silent."""
        if self._was_lockstep and not lockstep:
            self._unanswered = type(self._unanswered)((number, self._clock()) for number, _ in self._unanswered)
        self._was_lockstep = lockstep
        self._timeout_s = self._settings.lockstep_timeout_s if lockstep else self._settings.watchdog_s
        if not self.falls_silent():
            return False
        self.silent = False
        cause = self._trouble()
        self._lose(f"it answered no frame for {self._timeout_s:g} s" + (f": {cause}" if cause else ""))
        return True

    def left(self, caller: Caller) -> bool:
        if caller is not self.holder:
            return False
        self._lose("its session ended")
        return True

    def disconnected(self, caller: Caller) -> None:
        """Some Modbus masters connect anew for each request, so this alone sheds nothing."""
        if caller is self.holder:
            self._disconnected_at = time.monotonic()

    def _has_gone(self) -> bool:
        """By the wall clock, since the watchdog stands still in a paused plant."""
        return (
            self._disconnected_at is not None and time.monotonic() - self._disconnected_at > self._settings.watchdog_s
        )

    def _lose(self, reason: str) -> None:
        had_valves, choice = bool(self._hold.active), self._safety.on_lost
        if had_valves or self._safety.wanted or self._may_take_over():
            if had_valves:
                self._give_back(hold=choice == "hold")
            if choice == "fail" and (had_valves or self._safety.wanted):
                self._simulation.trip(Cause.CONTROLLER_LOST)
            self._safety.apply(present=False)
            self._sheds, self._lost = self._sheds + 1, reason
            shed = "Our own interlock has taken over" if self._safety.wanted else "Shed to the built-in cascade"
            outcome = {"hold": "Its last commands hold", "fail": "Tripped to the fail positions"}.get(choice, shed)
            self._tell(f"{outcome}: the outside controller was lost, as {reason}. {self._still_left()}".rstrip(), True)
        newest = self._frames[self.issued]
        self.holder, self._resuming = None, had_valves and choice == "hold"
        self._forget()
        self._frames[self.issued] = newest

    def _trouble(self) -> str:
        return next(iter(self._refusals.values()), self._complaint).rstrip(".")

    def _still_left(self) -> str:
        return self._left if self._untouched else ""

    def _status(self) -> str:
        if self._safety.wanted and self.holder:
            return f"The outside PLC is the safety system{', and has the valves' * bool(self._hold.active)}."
        if self._hold.active:
            return "The outside controller has the valves."
        if self.holder and self._safety.written and not self._commands:
            return "A PLC is writing safety outputs, but this run lacks `safety_system: outside`, so they do nothing."
        if self.holder:
            return f"A controller is answering, but {self._objection() or 'not yet this run'}."
        if self._lost:
            return f"The controller was lost, as {self._lost}."
        absent = "The safety PLC has not answered yet." if self._safety.wanted else "No outside controller."
        return f"A controller is writing, but {cause}." if (cause := self._trouble()) else absent

    def tags(self) -> dict[str, Value]:
        """A valve with no command shows its output, which is where a controller should start from."""
        return {
            **{name: self._commands.get(name, self._simulation.read(output)) for name, output in self._valves.items()},
            **{name: self._safety.written.get(name, False) for name in self._safety.elements},
            HEARTBEAT: self._heartbeat,
            FRAME: self.issued,
            "Controller.Status": f"{self._status()} {self._still_left()}".rstrip(),
            "Controller.Delay": self._delay_s if self.holder else 0.0,
            "Controller.Response": round(self._response_ms, 2) if self.holder else 0.0,
            "Controller.Shed": bool(self._lost),
            "Controller.Sheds": self._sheds,
        }


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)
