"""What a plant file leaves out is derived from its physics. This keeps the record that `exotherm check` shows."""

import math
from collections.abc import Callable, Mapping

from twin.compiler.sections.trips import Trips
from twin.description.expressions import Expr, evaluate, fields_in
from twin.description.quantities import measure
from twin.library.process import Process

Derived = dict[str, tuple[float, str]]


def rounded(value: float, digits: int = 2) -> float:
    return float(f"{value:.{digits}g}")


class Defaults:
    """`design` has the design point's fields, as far as they are known. A key in `fixed` is not derived again."""

    def __init__(self, process: Process, trips: Trips, design: Mapping[str, float], fixed: Derived) -> None:
        self._process, self._trips, self._design, self._fixed = process, trips, design, fixed
        self.used: Derived = {}

    def __call__(self, key: str, unit: str, derive: Callable[[], float]) -> float:
        self.used[key] = self._fixed.get(key) or (float(derive()), unit)
        return self.used[key][0]

    def at_design(self, value: Expr) -> float:
        return evaluate(value, self._design)

    def range(self, key: str, value: Expr, unit: str, limits: list[float]) -> tuple[float, float]:
        """In `unit`: wide enough for the design point, for `limits` (in SI units), and for a runaway."""
        shown = measure(unit)
        low, high = map(shown.from_si, self._span(value, unit, limits))
        step = 10 ** math.floor(math.log10(high - low) - 1)
        if shown.offset and low == shown.from_si(0):  # rounded down, a gauge's range would begin below a vacuum
            low = math.ceil(low / step) * step
        return (
            self(f"{key}.low", unit, lambda: rounded(math.floor(low / step + 1e-6) * step, 10)),
            self(f"{key}.high", unit, lambda: rounded(math.ceil(high / step - 1e-6) * step, 10)),
        )

    def _span(self, value: Expr, unit: str, limits: list[float]) -> tuple[float, float]:
        process, own = self._process, self.at_design(value)
        known = [x for x in (own, *limits) if math.isfinite(x)] or [0.0]
        if measure(unit).dimension == measure("K").dimension and own > 100:
            variables = [process[name] for name, usual in process.units.items() if usual == "K"]
            temperatures = [x for x in map(self.at_design, variables) if x > 100]
            # A batch starts cold, and only its trip limits say how hot its jacket will get.
            trips = [limit - 60 for variable in variables for limit in self._trips.limits_on(variable)]
            return min(temperatures + known) - 20, max(known if limits else temperatures + known + trips) + 110
        for name, span in process.spans.items():
            if process[name] is value:
                low, high = span()
                return min(low, *known), max(high, *known)
        # Anything else gets twice the most that it is at the design point, at a limit, or with every valve open.
        wide_open = {name: 1.0 for name in fields_in(value) if name.endswith(".opening")}
        known += filter(math.isfinite, [evaluate(value, {**self._design, **wide_open}) / 1.3])
        return 2 * min(0.0, *known), 2 * max(0.0, *known) or (0.0 if min(known) < 0 else measure(unit).scale * 100)
