"""Plays checks on a running plant, whose logic inputs it sets as a calibrator at the terminals would."""

import asyncio
import json
import math
import time
from collections import deque

from exotherm.proof.checks import Check, Levels, Step
from exotherm.proof.matrix import Matrix
from exotherm.proof.oracle import Oracle, stands
from exotherm.proof.results import Result, Sample, judge
from twin.client import PlantClient
from twin.errors import Refusal, Refused, UserError

DEFAULT_TOLERANCE_S = 0.5
_RESET_PULSE_S = 1.0
_ATTEMPTS = 3
_PATIENCE_S = 10.0  # how long to wait for a late element, so as to say how late it was


class Bench:
    """`tolerance_s` is the time that the logic may take of its own, for its scan and its I/O.

    With `real_time` each scan also waits for the wall clock, for a PLC whose timers run by that.
    """

    def __init__(
        self,
        client: PlantClient,
        matrix: Matrix,
        outside: bool,
        tolerance_s: float = DEFAULT_TOLERANCE_S,
        real_time: bool = False,
    ) -> None:
        self.client, self.matrix, self.outside, self.real_time = client, matrix, outside, real_time
        # Even a logic that takes no time answers a scan's inputs only in the next scan.
        self.allowance = 1 + math.ceil(round(tolerance_s / matrix.scan_s, 6))

    async def begin(self) -> None:
        scenario: dict[str, object] = {"proof_test": True, "noise": False}
        if self.client.table.safety_outputs:
            scenario["safety_system"] = "outside" if self.outside else "built_in"
        await self.client.write("Sim.Speed", 0)
        await self.client.call("Sim.Load", json.dumps(scenario))
        await self.client.step(0)

    async def run(self, check: Check) -> Result:
        result, began = Result(check), time.monotonic()
        if self.outside and (unseen := [each.name for each in check.cause.signals if each.is_truth]):
            result.skipped = f"A PLC cannot read {unseen[0]}. Let the cause read a transmitter in the plant file."
        elif 0 < (shortest := self._shortest_bypass_s(check)) < check.bypassed_steps * self._length_s(check):
            result.skipped = f"A bypass of at most {shortest:g} s runs out before this check could end."
        else:
            result = await self._play(check)
        result.wall_s = time.monotonic() - began
        return result

    async def _play(self, check: Check) -> Result:
        """A plant that is a scan behind the clock makes the PLC's timers look early, so such a run does not count."""
        for _ in range(_ATTEMPTS):
            await (run := _Run(self, result := Result(check))).play()
            if run.worst_lag_s < self.matrix.scan_s:
                return result
        raise UserError(
            f"the plant keeps falling behind the clock, last by {run.worst_lag_s:.2g} s, so the PLC's timers cannot be "
            f"judged. The PLC must answer each frame well within the plant's scan of {self.matrix.scan_s:g} s."
        )

    def length(self, check: Check) -> int:
        """Of a step, in scans. A rate is measured over a second, so it takes that much longer to show."""
        rates = any(signal.rate_of for signal in check.cause.signals)
        return self.matrix.scans(check.cause.delay_s + rates) + self.allowance + 2

    def _length_s(self, check: Check) -> float:
        return self.length(check) * self.matrix.scan_s

    def _shortest_bypass_s(self, check: Check) -> float:
        named = {name for step in check.steps for name in step.bypass}
        return min((cause.bypass_s for cause in self.matrix.causes if cause.name in named), default=0)


class _Run:
    def __init__(self, bench: Bench, result: Result) -> None:
        self._bench, self._client, self._matrix, self._result = bench, bench.client, bench.matrix, result
        self._check, self._oracle, self._length = result.check, Oracle(bench.matrix), bench.length(result.check)
        self._levels, self._sent = dict(self._check.setup), dict[str, object]()
        self._recent = deque([dict(self._levels)], maxlen=self._matrix.scans(1) + 1)
        self._scan, self._anchor, self.worst_lag_s = 0, time.monotonic(), 0.0

    async def play(self) -> None:
        bypassed = [name for step in self._check.steps for name in step.bypass]
        await self._set_up()
        for number, step in enumerate(self._check.steps):
            last = self._result.samples[-1]
            if last.observed != last.expected and (number == 0 or self._check.steps[number - 1].scans is None):
                break
            await self._step(number, step)
        judge(self._result, self._matrix, self._bench.allowance)
        if not self._bench.outside and self._result.responses and self._oracle.tripped == {self._check.cause.name}:
            await self._check_first_out()
        for name in bypassed:
            await self._client.call("SIS.Bypass", name, 0, "The proof test has ended.")

    async def _check_first_out(self) -> None:
        if (shown := await self._client.value("SIS.FirstOut")) != self._check.cause.name:
            self._result.problems[""] = f"The first-out is {shown!r}."

    async def _set_up(self) -> None:
        """The logic keeps its memory from one check to the next, as a PLC does, and only a reset clears it."""
        matrix, allowance = self._matrix, self._bench.allowance
        standing = [cause.delay_s for cause in matrix.causes if stands(cause, self._levels)]
        has_rates = any(signal.rate_of for signal in matrix.signals)
        for scans in (1, matrix.scans(max(standing, default=0) + has_rates) + allowance):
            await self._advance(-1, scans, self._inputs(), look=False)
        await self._reset()
        await self._advance(-1, self._after_reset, self._inputs())

    @property
    def _after_reset(self) -> int:
        return self._matrix.scans(_RESET_PULSE_S) + self._bench.allowance

    async def _reset(self) -> None:
        self._oracle.reset()
        try:
            await self._client.call("SIS.Reset")
        except Refused as refused:
            if refused.refusal != Refusal.WRONG_MODE:
                raise

    async def _step(self, number: int, step: Step) -> None:
        if step.reset:
            await self._reset()
        for name in step.bypass:
            scans = self._check.bypassed_steps * self._length + self._slewing()
            self._oracle.bypass(name, self._scan + scans)
            await self._client.call("SIS.Bypass", name, scans * self._matrix.scan_s / 60, "A proof test.")
        while self._move_towards(step.levels):
            await self._advance(number, 1, self._inputs())
        began, delay = self._scan, self._matrix.scans(self._check.cause.delay_s)
        length = step.scans or (self._after_reset if step.reset else self._length)
        while (done := self._scan - began) < length:
            # Each scan is looked at while something may happen, and fewer while only a timer runs.
            quiet = min(done - self._bench.allowance, abs(delay - done) // 2, length - done)
            await self._advance(number, 1 if self._is_ramping() else max(quiet, 1), self._inputs())
        for _ in range(0 if step.scans else self._matrix.scans(_PATIENCE_S)):
            if (last := self._result.samples[-1]).expected <= last.observed:
                break
            await self._advance(number, 1, self._inputs())

    def _slewing(self) -> int:
        """The scans that the check spends on moving signals slowly."""
        moves = [(key, level) for step in self._check.steps for key, level in step.levels.items()]
        times = [
            abs(float(level) - float(self._check.setup[key])) / slew
            for key, level in moves
            if (slew := self._matrix.by_key[key].slew)
        ]
        return self._matrix.scans(max(times, default=0))

    def _move_towards(self, targets: Levels) -> bool:
        """True while a signal is still on its way. One whose rate can trip must not jump."""
        moving = False
        for key, target in targets.items():
            level, most = self._levels[key], self._matrix.by_key[key].slew * self._matrix.scan_s
            if most and not isinstance(level, str) and not isinstance(target, str) and abs(target - level) > most:
                target, moving = level + math.copysign(most, target - level), True
            self._levels[key] = target
        return moving

    def _is_ramping(self) -> bool:
        return any(signal.is_ramp for signal in self._check.cause.signals)

    def _inputs(self) -> Levels:
        """For the next scan. An instrument's rate is made by ramping it, and the oracle gets the rate that results."""
        ramps = [signal for signal in self._matrix.signals if signal.is_ramp]
        for signal in ramps:
            if not isinstance(level := self._levels[signal.rate_of], str):
                self._levels[signal.rate_of] = level + float(self._levels[signal.key]) * self._matrix.scan_s
        self._recent.append(inputs := dict(self._levels))
        for signal in ramps:
            now, ago = inputs[signal.rate_of], self._recent[0][signal.rate_of]
            inputs[signal.key] = now if isinstance(now, str) else 0.0 if isinstance(ago, str) else now - ago
        return inputs

    async def _advance(self, step: int, scans: int, inputs: Levels, look: bool = True) -> None:
        settable = {key: level for key, level in inputs.items() if not self._matrix.by_key[key].is_ramp}
        if changed := {key: level for key, level in settable.items() if self._sent.get(key) != level}:
            await self._client.call("Sim.Simulate", json.dumps(changed))
            self._sent |= changed
        for part in [1] * scans if self._bench.real_time else [scans]:
            await self._run_scans(part)
            self._scan += part
        expected = self._oracle.held(self._scan, inputs)
        if look:
            self._result.samples.append(Sample(self._scan, step, inputs, expected, await self._observe()))

    async def _run_scans(self, scans: int) -> None:
        if not self._bench.real_time:
            await self._client.step(scans * self._matrix.scan_s)
            return
        due = self._anchor + self._scan * self._matrix.scan_s
        await asyncio.sleep(due - time.monotonic())
        await self._client.step(self._matrix.scan_s)
        self.worst_lag_s = max(self.worst_lag_s, time.monotonic() - due)

    async def _observe(self) -> frozenset[str]:
        shown_by = self._matrix.elements
        names = {name for wanted in shown_by.values() for name in wanted} | {"Controller.Sheds"}
        values = {name: reading.value for name, reading in (await self._client.read(names)).items()}
        if values["Controller.Sheds"]:  # its outputs then fail safe, which would pass for a trip
            raise UserError(f"the proof cannot go on. {await self._client.value('Controller.Status')}")
        return frozenset(element for element, wanted in shown_by.items() if wanted.items() <= values.items())
