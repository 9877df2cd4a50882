"""Reads a plant file's tasks and coordination. Every plant gets one task for the whole of it."""

import math

from twin.compiler.defaults import rounded
from twin.description.entries import Entry, Scope
from twin.description.flowsheet import Flowsheet
from twin.description.tasks import WHOLE_PLANT, Controlled, Earnings, Task, Tradeoff
from twin.tags.declarations import Constraint, Kind
from twin.tags.table import TagTable


class Tasks:
    def __init__(self, file: Entry, sheet: Flowsheet, table: TagTable, constants: Scope) -> None:
        self._sheet, self._table, self._constants = sheet, table, constants
        self._measured = {tag.name: tag for tag in table.measured if tag.kind == Kind.ANALOG}
        self.found: dict[str, Task] = {}
        for entry in file["tasks"]:
            self.found[entry.name().lower()] = self._task(entry)
        if WHOLE_PLANT not in self.found and table.movables:
            self.found[WHOLE_PLANT] = self._task(file["tasks"][WHOLE_PLANT])
        self.tradeoff = self._tradeoff(file["coordination"]) if file["coordination"] else None

    def _task(self, entry: Entry) -> Task:
        sheet, constants = self._sheet, self._constants
        parts = [self.found[part.choice(self.found, "earlier task")] for part in entry["combines"]]
        movable = [name.removesuffix(".SP") for name in self._table.movables]
        stated = list(entry["controls"]) or ([] if parts else [entry["controls"][name] for name in movable])
        controlled = [each for part in parts for each in part.controlled]
        controlled += [
            self._controlled(each.choice(movable, "loop that the supervisor moves", each.key), each) for each in stated
        ]
        if not controlled:
            raise entry["controls"].error("is missing, and the supervisor moves no setpoint.")
        loops = [each.loop for each in controlled]
        valves = [valve for part in parts for valve in part.valves] + [
            each.choice(sheet.loops, "loop") for each in entry["outputs"]
        ]
        valves = valves or [
            name for name in sheet.loops if not sheet.loops[name].slave and sheet.with_masters((name,))[0].name in loops
        ]
        signals = {tag: size for part in parts for tag, size in part.signals.items()}
        for each in entry["signals"]:
            tag = self._measured[each.choice(self._measured, "measured tag", each.key)]
            signals[tag.name] = self._size(each, tag.unit)
        if not signals:
            shown = (tag for tag in self._measured.values() if tag.name.endswith((".PV", ".OP")))
            signals = {tag.name: rounded((tag.high - tag.low) / 10) or 1.0 for tag in shown}
        upsets = {name: sizes for part in parts for name, sizes in part.upsets.items()}
        changeable = {name: each for name, each in sheet.disturbances.items() if each.can_fail}
        for each in entry["upsets"]:
            name = each.choice(changeable, "disturbance", each.key)
            upsets[name] = constants.bounds(each, changeable[name].unit, difference=True)
        upsets = upsets or {name: (-each.typical / 5, each.typical / 5) for name, each in changeable.items()}
        # An episode sees a few reset times of the slowest loop, in about a thousand steps at most.
        episode_s = constants.read(
            entry["episode"],
            "s",
            60 * min(max(rounded(7 * max(sheet.loops[x].reset_min for x in loops), 1), 20), 1440),
            low=1,
        )
        return Task(
            entry.key.lower(),
            round(
                constants.read(
                    entry["step"], "s", max(rounded(episode_s.constant / 1200, 1), 1), low=1, high=3600
                ).constant
            ),
            round(constants.read(entry["worker_step"], "s", 0, low=1, high=3600).constant),
            episode_s.constant / 60,
            tuple(controlled),
            tuple(valves),
            {tag: size for tag, size in signals.items() if tag.removesuffix(".PV") not in loops},
            upsets,
            self._earnings(entry["earnings"]) if entry["earnings"] else None,
        )

    def _size(self, entry: Entry, unit: str, default: float | None = None) -> float:
        if (size := self._constants.shown(entry, unit, default, difference=True)) <= 0:
            raise entry.error("must be above 0.")
        return size

    def _controlled(self, name: str, entry: Entry) -> Controlled:
        instrument, limits = self._sheet.instruments[name], self._table.movables[f"{name}.SP"]
        span, unit = limits.high - limits.low, instrument.unit
        tolerance = self._size(entry["tolerance"], unit, rounded(max(span / 70, 5 * instrument.noise.constant)) or 1.0)
        drawn = self._constants.bounds(entry["targets"], unit, True) if entry["targets"] else (-rounded(span / 5), 0.0)
        if drawn[0] == drawn[1]:
            raise entry["targets"].error(f"{name}.SP needs a range to draw targets from.")
        return Controlled(name, tolerance, self._size(entry["trim"], unit, 4 * tolerance), drawn)

    def _earnings(self, entry: Entry) -> Earnings:
        totals = [name for name, each in self._sheet.calculations.items() if each.is_total]
        product, cost = (entry[key].choice(totals, "total") for key in ("product", "cost"))
        return Earnings(product, cost, self._constants.read(entry["price"], "", low=0).constant)

    def _tradeoff(self, entry: Entry) -> Tradeoff:
        def tag(key: str, unit: str, name: str | None = None) -> str:
            return entry[key].choice(
                [x.name for x in self._table.tags.values() if x.unit == unit], f"tag in {unit}", name
            )

        purity = tag("purity", "%", f"{entry['purity'].text}.SP").removesuffix(".SP")
        specifications = [each.low for each in self._table.constraints if each.tag == f"{purity}.PV" and each.low > 0]
        if not specifications or f"{purity}.SP" not in self._table.movables:
            raise entry["purity"].error("must be among the supervisor's `moves`, with a constraint `above` on its PV.")
        reserves = []
        for each in entry["reserves"]:
            held = self._measured[each.choice(self._measured, "measured tag", each.key)]
            low, high = (
                self._constants.shown(each[key], held.unit, end)
                for key, end in (("above", -math.inf), ("below", math.inf))
            )
            reserves.append(Constraint(held.name, each["breach"].text, low, high))
        workers = [name for name, task in self.found.items() if task.worker_step_s]
        fitted = {
            each.choice(self._sheet.disturbances, "disturbance", each.key): (
                each["shown_by"].choice(self._measured, "measured tag"),
                tuple(task.choice(workers, "task with a worker") for task in each["once_settled"]),
            )
            for each in entry["fit"]
        }
        earning = {name: task.earnings for name, task in self.found.items() if task.earnings}
        return Tradeoff(
            tag("product", "mol/min"),
            tag("specific_heat", "kJ/mol"),
            purity,
            specifications[0],
            tuple(reserves),
            fitted,
            earning[entry["scored_by"].choice(earning, "task with earnings")],
            tag("true_purity", "%"),
        )
