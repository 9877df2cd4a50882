"""The plant's state during one scan, as expressions of the state before it."""

from typing import Any

from twin.description.expressions import Expr, Operand, Substitution, apply, field, least, number


class Registers:
    """Reading a field gives what was last assigned to it. `updates` then has the equations of all that was done."""

    def __init__(self) -> None:
        self.updates: dict[str, Expr] = {}

    def __getitem__(self, name: str) -> Expr:
        return self.updates[name] if name in self.updates else field(name)

    def __setitem__(self, name: str, value: Operand) -> None:
        # The barrier gives the same bits whether the next reader is compiled with this line or apart from it.
        value = number(value)
        self.updates[name] = apply("same", value) if value.op == "*" else value

    def now(self) -> Substitution:
        """Gives an expression's value at this point of the scan."""
        return Substitution(dict(self.updates))

    def block(self, prefix: str) -> Any:
        """The fields PREFIX.NAME as attributes."""
        return _Block(self, prefix)


class _Block:
    def __init__(self, registers: Registers, prefix: str) -> None:
        vars(self).update(_registers=registers, _prefix=prefix)

    def __getattr__(self, name: str) -> Any:
        return self._registers[f"{self._prefix}.{name}"]

    def __setattr__(self, name: str, value: Operand) -> None:
        self._registers[f"{self._prefix}.{name}"] = value


def lag_gain(step_s: float, lag_s: Operand) -> Expr:
    """The share of the remaining way that a first-order lag covers in one step (trapezoidal rule)."""
    return least(step_s / (number(lag_s) + step_s / 2), 1)


def normal(registers: Registers, source: int) -> Expr:
    """Noise is a pure function of seed, time and source, so runs with and without a fault get the same."""
    return apply("normal", registers["seed"], registers["clock_ms"], source)


def ramp(registers: Registers, prefix: str, step_s: float) -> Expr:
    """Move a quantity that a fault ramps, and return it."""
    registers[f"{prefix}.value"] += registers[f"{prefix}.per_min"] * (step_s / 60)
    return registers[f"{prefix}.value"]
