"""Equations as trees. Arithmetic on an `Expr` builds a larger one, which `twin.compiler` turns into machine code.

Every value is a double in SI units. A comparison is 1 or 0, and any value other than 0 counts as true.
"""

import math
import operator
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from functools import reduce
from typing import Union

Operand = Union["Expr", float]

OPERATIONS: dict[str, Callable[..., float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "quotient": operator.truediv,  # a division that is never replaced by a multiplication
    "same": lambda a: a,  # nothing is simplified across it
    "min": min,
    "max": max,
    "abs": abs,
    "sqrt": math.sqrt,
    "floor": math.floor,
    "exp": math.exp,
    "log": math.log,
    "power": math.pow,
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "and": lambda a, b: bool(a and b),
    "or": lambda a, b: bool(a or b),
    "not": operator.not_,
    "where": lambda condition, a, b: a if condition else b,
}


class Expr:
    """An operation on `args`, or a leaf: a "number", a named "parameter", or a "field" of the plant's state.

    `value` is known wherever no field is involved.
    """

    __slots__ = ("args", "depth", "name", "op", "value")

    def __init__(self, op: str, args: tuple["Expr", ...] = (), name: str = "", value: float | None = None) -> None:
        self.op, self.args, self.name, self.value = op, args, name, value
        self.depth: int = 1 + max((arg.depth for arg in args), default=0)

    def __repr__(self) -> str:
        return self.name or (f"{self.op}(...)" if self.value is None else f"{self.value:g}")

    def __reduce__(self) -> tuple[object, ...]:
        return Expr, (self.op, self.args, self.name, self.value)

    def __bool__(self) -> bool:
        raise TypeError("An expression has no value yet. Choose between two with where().")

    def __add__(self, other: Operand) -> "Expr":
        return apply("+", self, other)

    def __radd__(self, other: float) -> "Expr":
        return apply("+", other, self)

    def __sub__(self, other: Operand) -> "Expr":
        return apply("-", self, other)

    def __rsub__(self, other: float) -> "Expr":
        return apply("-", other, self)

    def __mul__(self, other: Operand) -> "Expr":
        return apply("*", self, other)

    def __rmul__(self, other: float) -> "Expr":
        return apply("*", other, self)

    def __truediv__(self, other: Operand) -> "Expr":
        return apply("/", self, other)

    def __rtruediv__(self, other: float) -> "Expr":
        return apply("/", other, self)

    def __pow__(self, other: Operand) -> "Expr":
        return apply("power", self, other)

    def __neg__(self) -> "Expr":
        return apply("*", self, -1.0)

    def __abs__(self) -> "Expr":
        return apply("abs", self)

    def __lt__(self, other: Operand) -> "Expr":
        return apply("<", self, other)

    def __le__(self, other: Operand) -> "Expr":
        return apply("<=", self, other)

    def __gt__(self, other: Operand) -> "Expr":
        return apply("<", other, self)

    def __ge__(self, other: Operand) -> "Expr":
        return apply("<=", other, self)

    def __and__(self, other: Operand) -> "Expr":
        return apply("and", self, other)

    def __or__(self, other: Operand) -> "Expr":
        return apply("or", self, other)

    def __invert__(self) -> "Expr":
        return apply("not", self)

    def equals(self, other: Operand) -> "Expr":
        return apply("==", self, other)

    @property
    def constant(self) -> float:
        assert self.value is not None, "the expression depends on the plant's state"
        return self.value


def number(value: Operand) -> Expr:
    return value if isinstance(value, Expr) else Expr("number", value=float(value))


def field(name: str) -> Expr:
    return Expr("field", name=name)


def parameter(name: str, value: float) -> Expr:
    """It keeps its name in the equations, so that an estimator or a fit can put a field in its place."""
    return Expr("parameter", name=name, value=value)


def apply(op: str, *operands: Operand) -> Expr:
    args = tuple(map(number, operands))
    value = None
    if op in OPERATIONS and all(arg.value is not None for arg in args):
        try:
            value = float(OPERATIONS[op](*(arg.value for arg in args)))
        except (ArithmeticError, ValueError):
            value = math.nan
        if all(arg.op == "number" for arg in args):
            return number(value)
    if (simpler := _simplified(op, args)) is not None:
        return simpler
    return Expr(op, args, value=value)


def _simplified(op: str, args: tuple[Expr, ...]) -> Expr | None:
    """What is switched off by a zero costs nothing at run time."""
    a, b = args[0], args[-1]
    left, right = (arg.value if arg.op == "number" else None for arg in (a, b))
    if op == "where":
        return args[1] if left or args[1] is b else b if left == 0 else None
    if left is not None and op in ("+", "*", "and", "or"):
        return apply(op, b, a)
    if op == "/" and left == 0:
        return a
    if right is None:
        return None
    if (op in ("+", "-") and right == 0) or (op in ("*", "power") and right == 1):
        return a
    if op in ("*", "and") and right == 0:
        return b
    if op == "*" and a.op == "*" and a.args[1].op == "number":
        return a.args[0] * (a.args[1].constant * right)
    if op == "/" and right != 0:
        return a * (1 / right)
    if op == "power" and right in (2, 3, 4):
        return a * a ** (right - 1)
    if op == "power" and right in (0, -1, -2):
        return 1 / a**-right if right else number(1)
    return None


def where(condition: Operand, then: Operand, otherwise: Operand) -> Expr:
    return apply("where", condition, then, otherwise)


def least(*operands: Operand) -> Expr:
    return reduce(lambda a, b: apply("min", a, b), map(number, operands))


def most(*operands: Operand) -> Expr:
    return reduce(lambda a, b: apply("max", a, b), map(number, operands))


def clamp(value: Operand, low: Operand, high: Operand) -> Expr:
    return least(most(value, low), high)


def exp(value: Operand) -> Expr:
    return apply("exp", value)


def sqrt(value: Operand) -> Expr:
    return apply("sqrt", value)


def total(terms: Iterable[Operand]) -> Expr:
    return reduce(operator.add, terms, number(0))


def any_of(conditions: Iterable[Operand]) -> Expr:
    return reduce(operator.or_, conditions, number(0))


def nodes(roots: Iterable[Expr], skipped: Container[Expr] = ()) -> Iterator[Expr]:
    """Each node once, after those that it depends on."""
    seen: set[Expr] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, ready = stack.pop()
        if ready:
            yield node
        elif node not in seen and node not in skipped:
            seen.add(node)
            stack += [(node, True), *((arg, False) for arg in reversed(node.args))]


def fields_in(*roots: Expr) -> list[str]:
    return list(dict.fromkeys(node.name for node in nodes(roots) if node.op == "field"))


class Substitution:
    """Rewrites expressions with some fields and parameters replaced. With `fold`, other parameters become numbers."""

    def __init__(self, replacements: Mapping[str, Operand], fold: bool = False) -> None:
        self._replacements, self._fold = replacements, fold
        self._done: dict[Expr, Expr] = {}

    def __call__(self, root: Expr) -> Expr:
        for node in nodes([root], self._done):
            if node.name and node.name in self._replacements:
                result = number(self._replacements[node.name])
            elif node.args:
                args = tuple(self._done[arg] for arg in node.args)
                result = node if args == node.args else apply(node.op, *args)
            else:
                result = number(node.constant) if self._fold and node.op == "parameter" else node
            self._done[node] = result
        return self._done[root]


def evaluate(expr: Expr, values: Mapping[str, float]) -> float:
    """In plain Python, for a few values at load time. A field that `values` lacks counts as 0."""
    return Substitution({name: values.get(name, 0.0) for name in fields_in(expr)}, fold=True)(expr).constant
