"""Reads the PLC's calculations, which see only measurements, and the Truth tags, which see the process."""

import re
from functools import partial

from twin.compiler.defaults import Defaults
from twin.compiler.logic.devices import name_flags
from twin.compiler.logic.inputs import tag_unit
from twin.compiler.sections.equipment import RESERVED, area_of, tag_range
from twin.compiler.sections.trips import Trips
from twin.description.entries import Entry, Scope
from twin.description.expressions import Expr, any_of, field, fields_in, nodes, number
from twin.description.flowsheet import Calculation, Instrument
from twin.description.grammar import Quantity
from twin.description.quantities import Measure, combined, describe, measure, usual_unit
from twin.library.process import Process

_NAME = re.compile(r"[^\W\d]\w{0,39}|[A-Za-z0-9][\w-]{0,39}\.[A-Za-z]\w{0,39}", re.ASCII)
_MOST_TOTAL = 1e9


def in_si(name: str, shown: Measure) -> Quantity:
    return Quantity(field(name) * shown.scale + shown.offset, shown.dimension)


class Calculations:
    """`scope` has what the PLC knows: parameters as described, tags, and these calculations."""

    def __init__(
        self,
        file: Entry,
        process: Process,
        instruments: dict[str, Instrument],
        areas: dict[str, str],
        trips: Trips,
        defaults: Defaults,
    ) -> None:
        self._file, self._process, self._areas, self._trips, self._defaults = file, process, areas, trips, defaults
        self.found: dict[str, Calculation] = {}
        self.scope = Scope(process.constants, self._hint)
        for instrument in instruments.values():
            self.scope.define(instrument.tag, partial(in_si, f"{instrument.field}.reading", instrument.measure))
        name_flags(file, trips, self.scope)
        for tag, name in (("SIS.Tripped", "tripped"), ("Startup.Active", "starting")):
            self.scope.define(tag, partial(in_si, name, Measure()))
        for entry in file["calculations"]:
            module = entry.key.partition(".")[0]
            if not _NAME.fullmatch(entry.key) or (module in RESERVED and module != "Truth"):
                raise entry.error("name it MODULE.Item for a tag, or with one word for a value that no tag shows.")
            if entry.key in self.scope.names:
                raise entry.error("that name is taken.")
            if module != "Truth":
                self.scope.define(entry.key, partial(self._measured, entry))

    def _hint(self, name: str) -> str:
        is_true = name in self._process.units or name.startswith("Truth.")
        return f"the PLC cannot see {name}. Use an instrument's PV, or name this tag Truth.Something." * is_true

    def read(self) -> None:
        """Call it once the loops' tags are in scope."""
        self._usual_truths()
        for entry in self._file["calculations"]:
            if entry.key.startswith("Truth."):
                self._true(entry, self._process.scope.quantity(entry["value"]))
            else:
                with entry.blamed():
                    self.scope[entry.key]

    def _measured(self, entry: Entry) -> Quantity:
        given, read = self.scope.quantity(entry["value"]), self._process.constants.read
        if entry["total"]:
            raise entry["total"].error("only a Truth tag can be a total.")
        is_tag, remembers = "." in entry.key, entry["filter"] or entry["rate_limit"] or entry["hold"]
        if not (is_tag or remembers):
            return Quantity(given.expr, given.dimension)
        unit = tag_unit(entry, given)
        shown, hold = measure(unit), self.scope.read(entry["hold"], "", 0)
        value = (given.expr - shown.offset) / shown.scale
        if any(node.op in ("/", "log", "power") and node.value is None for node in nodes([value])):
            hold |= ~(abs(value) < 1e300)
        flags = [re.sub(r"\.reading$", ".failed", name) for name in fields_in(value, hold) if name.endswith(".reading")]
        flags += [
            f"{other.field}.bad"
            for other in self.found.values()
            if other.bad is not None and other.field in fields_in(value)
        ]
        low, high = self._range(entry, given.expr, unit) if is_tag else (0.0, 0.0)
        self.found[entry.key] = calculation = Calculation(
            entry.key,
            entry["description"].text or entry["value"].text[:100],
            area_of(entry, f"{entry.key} {entry['value'].text}", self._areas),
            value,
            unit,
            shown,
            low,
            high,
            hold,
            any_of(map(field, flags)) | hold if is_tag else None,
            read(entry["filter"], "s", 0, low=0).constant,
            read(entry["rate_limit"], f"{unit}/s", 0, low=0).constant / shown.scale,
        )
        return in_si(calculation.field, shown) if remembers else Quantity(given.expr, given.dimension)

    def _range(self, entry: Entry, value: Expr, unit: str) -> tuple[float, float]:
        return tag_range(entry, value, unit, self._process.constants, self._trips, self._defaults)

    def _true(self, entry: Entry, given: Quantity) -> None:
        for key in filter(bool, (entry["filter"], entry["rate_limit"], entry["hold"])):
            raise key.error("a Truth tag shows its value as it is.")
        is_total = bool(entry["total"])
        unit = tag_unit(entry, Quantity(given.expr, combined(given.dimension, measure("s").dimension, is_total)))
        if entry.key in ("Truth.T", "Truth.Peak") and entry.key in self.found:
            raise entry.error("is built in. The top-level key `temperature` says what it shows.")
        low, high = (0, _MOST_TOTAL) if is_total and not entry["range"] else self._range(entry, given.expr, unit)
        self.found[entry.key] = Calculation(
            entry.key,
            entry["description"].text or f"True {entry['value'].text[:100]}",
            area_of(entry, entry["value"].text, self._areas),
            (given.expr - measure(unit).offset) / measure(unit).scale,
            unit,
            measure(unit),
            low,
            high,
            number(0),
            is_total=is_total,
            shows=given.expr,
            reported_as=entry["reported_as"].text,
        )

    def _usual_truths(self) -> None:
        """Those that every plant has, and those of its first unit."""
        file, scope, unit = self._file, self._process.scope, next(iter(self._file["units"])).key

        def add(name: str, given: Quantity, description: str, **more: object) -> None:
            keys = {"value": unit, "description": description, **more}
            self._true(Entry(keys, file.origin, ("calculations", f"Truth.{name}")), given)

        if not (file["temperature"] or f"{unit}.T" in scope.names):
            raise file["temperature"].error(f"is missing, and {unit} has no T. Name the temperature that matters most.")
        self.temperature = scope.temperature(file["temperature"]) if file["temperature"] else scope[f"{unit}.T"].expr
        temperature = Quantity(self.temperature, measure("K").dimension)
        add("T", temperature, "True reactor temperature")
        others = {"Tj": ("Tj", "jacket temperature")}
        if "P" not in self._process.species:
            others["P"] = ("P", "pressure")
        others |= {f"C{name}": (name, f"concentration of {name}") for name in self._process.species if name.isascii()}
        if f"{unit}.level" in scope.names and scope[f"{unit}.level"].expr.value is None:
            others["Level"] = ("level", "level")
        for name, (item, text) in others.items():
            if f"{unit}.{item}" in scope.names:
                add(name, scope[f"{unit}.{item}"], f"True {text}")
        product, flow_unit, self.product_name = self._product(unit)
        self.product = product.expr / measure(flow_unit).scale
        add("Production", product, f"True flow of {self.product_name}", unit=flow_unit)
        amount_unit = flow_unit.rpartition("/")[0] or usual_unit(combined(product.dimension, measure("s").dimension))
        add("Produced", product, f"All {self.product_name} made in this run", unit=amount_unit, total=True)
        if (limit := self._trips.limit_on(self.temperature)) is not None:
            span = [f"{limit - bound} K" for bound in (self.found["Truth.T"].high, self.found["Truth.T"].low)]
            add(
                "Margin",
                Quantity(limit - self.temperature, temperature.dimension),
                "True distance below the trip temperature",
                range=span,
            )
        add("Peak", temperature, "Highest true reactor temperature in this run")

    def _product(self, unit: str) -> tuple[Quantity, str, str]:
        """Unless the file says otherwise, the first product of the first reaction."""
        section, process = self._file["supervisor"], self._process
        if section["product"]:
            product, name = process.scope.quantity(section["product"]), "product"
            if product.dimension[2] != -1:
                raise section["product"].error(
                    f"should be a flow, such as mol/min, but is {describe(product.dimension)}."
                )
        else:
            equation = next((reaction["equation"].text for reaction in self._file["units"][unit]["reactions"]), "")
            made = [
                word for word in re.findall(r"[^\W\d]\w*", re.split(r">|→|⇌", equation)[-1]) if word in process.species
            ]
            name, flow = next(iter(made), "product"), number(0)
            if made:
                is_continuous = self._file["units"][unit]["outlet"].text.lower() != "none"
                flow = (
                    process[f"{unit}.outflow"] * process[f"{unit}.{name}"]
                    if is_continuous
                    else process[f"{unit}.made.{name}"]
                )
            product = Quantity(flow, measure("mol/s").dimension)
        flow_unit = tag_unit(Entry({"unit": section["product_unit"].value}, section.origin, section.location), product)
        return product, flow_unit, section["product_name"].text or name
