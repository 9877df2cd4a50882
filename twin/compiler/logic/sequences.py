"""Reads a plant file's sequences. A plant that states no start-up gets one that ramps it to its design point."""

from twin.compiler.logic.devices import permissive, rests_on_bad
from twin.compiler.logic.inputs import command, commanded
from twin.description.entries import Entry, Scope
from twin.description.expressions import any_of, clamp, field, number, where
from twin.description.flowsheet import Flowsheet, Loop
from twin.description.logic import Sequence, Settings, Step
from twin.description.quantities import measure
from twin.library.blocks.pid import closed_mode
from twin.tags.declarations import Mode
from twin.tags.logic import STARTUP, StepRow

_END = "end"
_LONGEST_S = 30 * 86_400


class Sequences:
    """`plc` has what a condition can read, and `qualified` the fields of the calculations that can be Bad."""

    def __init__(self, file: Entry, sheet: Flowsheet, constants: Scope, plc: Scope, qualified: set[str]) -> None:
        self._sheet, self._constants, self._plc, self._qualified = sheet, constants, plc, qualified
        self._devices = {name: entry for name, entry in commanded(file).items() if name in sheet.logic.devices}
        self._items = {
            f"{loop.name}.{item}": loop
            for loop in sheet.loops.values()
            for item in (("OP",) if loop.is_hand_station else ("SP", "OP", "MODE"))
        }
        self.found = {STARTUP: self._start_up()} | {entry.key: self._sequence(entry) for entry in file["sequences"]}

    def _start_up(self) -> Sequence:
        """It closes the loops that a trip or an outside controller opens. A hold stops the ramps where they are."""
        sheet = self._sheet
        opened = (*sheet.controller_loops, *(name for name, loop in sheet.loops.items() if loop.protected))
        settings = {f"{each.field}.cmd": number(each.initial) for each in sheet.logic.devices.values()}
        halt: Settings = {}
        for loop in (loop for loop in sheet.with_masters(opened) if not loop.is_hand_station):
            settings[f"{loop.field}.mode"] = number(closed_mode(loop))
            for name in () if loop.master else (f"{loop.field}.sp", f"{loop.field}.target"):
                settings[name] = number(loop.setpoint)
                halt[name] = clamp(field(f"{loop.field}.wsp"), loop.sp_low, loop.sp_high)
        row = StepRow("ramp", "Close the loops at their design setpoints", "not Startup.Active")
        step = Step(row, settings | {"starting": number(1)}, ((~field("starting"), 2),), number(0))
        return Sequence(STARTUP, "", (step,), number(1), "", number(0), "", halt, {}, "continue", stated=False)

    def _sequence(self, entry: Entry) -> Sequence:
        names = [step.key for step in entry["steps"]]
        for step in entry["steps"]:
            if len(step.key) > 40 or not step.key.isprintable() or step.key.lower() in (_END, "none"):
                raise step.error(f"a step's name can have up to 40 characters, and is neither '{_END}' nor 'none'.")
        steps = tuple(self._step(step, [*names, _END]) for step in entry["steps"])
        reached = {1}
        for _ in steps:
            reached |= {target for place in reached - {len(steps) + 1} for _, target in steps[place - 1].transitions}
        for place, name in enumerate(names, 1):
            if place not in reached:
                raise entry["steps"][name].error("no transition leads to this step.")
        return Sequence(
            entry.key,
            entry["description"].text or f"Sequence {entry.key}",
            steps,
            permissive(entry["permissive"], self._plc, self._qualified),
            entry["permissive"].text,
            self._plc.read(entry["hold_when"], "", 0),
            entry["hold_when"].text,
            self._settings(entry["on_hold"]),
            self._settings(entry["on_abort"]),
            entry["on_trip"].text or "hold",
        )

    def _step(self, entry: Entry, names: list[str]) -> Step:
        """With neither `until` nor `branches`, the next step follows once `wait` is over."""
        wait_s, timeout_s = (
            self._constants.read(entry[key], "s", 0, low=0, high=_LONGEST_S).constant for key in ("wait", "timeout")
        )
        if entry["timeout"].text and timeout_s <= wait_s:
            raise entry["timeout"].error(f"must be longer than the step's wait of {wait_s:g} s.")
        transitions = [
            (self._plc.read(branch, ""), names.index(branch.choice(names, "step", branch.key)) + 1)
            for branch in entry["branches"]
        ]
        if entry["until"].text or not transitions:
            transitions.append((self._plc.read(entry["until"], "", 1), names.index(entry.key) + 2))
        words = [f"after {entry['wait'].text}"] * bool(wait_s)
        words += [f"to {branch.key} if {branch.text}" for branch in entry["branches"]]
        words += filter(None, [entry["until"].text])
        actions = ", ".join(f"{each.key}: {each.text}" for each in entry["set"])
        flags = [rests_on_bad(condition, self._qualified) for condition, _ in transitions]
        return Step(
            StepRow(entry.key, actions, ", ".join(words) or "at once"),
            self._settings(entry["set"]) | ({"starting": number(1)} if entry["ramp"] else {}),
            tuple(transitions),
            any_of(flags),
            wait_s,
            timeout_s,
        )

    def _settings(self, section: Entry) -> Settings:
        settings: Settings = {}
        for entry in section:
            word = entry.key[:-4] if entry.key.upper().endswith(".CMD") else entry.key
            name = entry.choice([*self._devices, *self._items], "valve, motor or loop setting", word)
            if name in self._devices:
                settings[f"device.{name}.cmd"] = number(command(entry, self._devices[name]))
            else:
                settings |= self._loop_setting(entry, self._items[name], name.rpartition(".")[2])
        return settings

    def _loop_setting(self, entry: Entry, loop: Loop, item: str) -> Settings:
        """A force outranks a sequence, and so does an outside controller that has the loop's valve."""
        name, sheet = f"{loop.field}.{item.lower()}", self._sheet
        barred = field("outside.active") if loop in sheet.with_masters(sheet.controller_loops) else number(0)
        if item == "MODE":
            mode = Mode[entry.choice([mode.name for mode in Mode if mode <= closed_mode(loop)], "mode")]
            return {name: where(barred, field(name), mode)}
        unit, low, high = loop.output_unit, loop.op_low, loop.op_high
        if item == "SP":
            unit, low, high = sheet.instruments[loop.name].unit, loop.sp_low, loop.sp_high
        given, shown = self._plc.read(entry, unit, bare=True), measure(unit)
        value = clamp((given - shown.offset) / shown.scale, low, high)
        if given.value is not None:
            if not low <= (constant := shown.from_si(given.value)) <= high:
                raise entry.error(f"cannot be {constant:g} {unit}. Allowed: {low:g} to {high:g} {unit}.")
            value = number(constant)
        if item == "SP":
            return {name: value, f"{loop.field}.target": value}
        return {name: where(barred | field(f"{loop.field}.forced"), field(name), value)}
