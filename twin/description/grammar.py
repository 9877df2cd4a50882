"""Parses a plant file's expressions and checks their dimensions. No text is ever evaluated as Python.

    condition  = conjunction {"or" conjunction}
    conjunction = negation {"and" negation}
    negation   = "not" negation | sum [("<" | "<=" | ">" | ">=") sum]
    sum        = product {("+" | "-") product}
    product    = signed {("*" | "/") signed}
    signed     = ("-" | "+") signed | atom ["^" signed]
    atom       = number [unit] | name | function "(" condition {"," condition} ")" | "(" condition ")"

Whether a word after a number is a unit depends on the names in scope (`9059 K/T`), which is why this is no table-driven
parser.
"""

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from twin.description import expressions
from twin.description.expressions import Expr, apply, number
from twin.description.quantities import GAS_CONSTANT, NONE, Dimension, combined, describe, joined, measure, read_unit
from twin.errors import UserError, suggest

MAX_LENGTH = 2000
_MAX_NESTING = 30
_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_NAME = re.compile(r"[^\W\d]\w*(\.\w+)*")
_SIGNS = str.maketrans({"×": "*", "≥": ">=", "≤": "<=", "–": "-"})
# Each function's least and most arguments.
_FUNCTIONS = {"exp": (1, 1), "ln": (1, 1), "log": (1, 1), "log10": (1, 1), "tanh": (1, 1), "sqrt": (1, 1)}
_FUNCTIONS |= {"abs": (1, 1), "min": (2, 20), "max": (2, 20), "clamp": (3, 3), "if": (3, 3), "rate": (1, 1)}
# A file's own names come before these.
_CONSTANTS = {"R": (GAS_CONSTANT, "J/(mol*K)"), "pi": (math.pi, "")}
# In `60 kJ/mol / R` the unit ends at the mole. Elsewhere in a unit, R is a degree Rankine.
_PER_MOLE_OVER_R = re.compile(r"/\s*k?mol(?=\s*/\s*R\b)")


@dataclass(frozen=True)
class Quantity:
    """An expression in SI units.

    `bare` marks a number that was typed with no unit. `offset` is what a typed °C, °F or gauge unit added to it, which
    a reader that expects a difference takes off again.
    """

    expr: Expr
    dimension: Dimension = NONE
    bare: bool = False
    offset: float = 0.0

    def fits(self, dimension: Dimension) -> bool:
        """A bare zero is zero in any unit."""
        return self.dimension == dimension or (self.bare and self.expr.value == 0)


def parse(text: str, names: Collection[str], look_up: Callable[[str], Quantity], rates: bool = False) -> Quantity:
    """`rates` allows rate(x), which only a trip can evaluate."""
    if len(text) > MAX_LENGTH:
        raise UserError(f"the expression is longer than the limit of {MAX_LENGTH} characters.")
    parser = _Parser(joined(text.translate(_SIGNS)), names, look_up, rates)
    result = parser.condition()
    if parser.rest:
        raise parser.unexpected()
    if result.expr.value is not None and not math.isfinite(result.expr.value):
        raise UserError(f"{text[:60]!r} is not a finite number.")
    return result


def _alike(what: str, *quantities: Quantity) -> Dimension:
    dimension = next((given.dimension for given in quantities if not given.bare), NONE)
    for given in quantities:
        if not given.fits(dimension):
            advice = " Give the number a unit." * given.bare
            raise UserError(f"cannot {what} {describe(dimension)} and {describe(given.dimension)}.{advice}")
    return dimension


def _plain(what: str, given: Quantity) -> Expr:
    if given.dimension != NONE:
        raise UserError(f"{what} takes a plain number, not {describe(given.dimension)}. Check the units inside it.")
    return given.expr


class _Parser:
    def __init__(self, text: str, names: Collection[str], look_up: Callable[[str], Quantity], rates: bool) -> None:
        self._text, self._names, self._look_up, self._rates = text, names, look_up, rates
        self._at = self._nesting = 0
        self._unit_end = -2

    @property
    def rest(self) -> str:
        return self._text[self._at :].lstrip()

    def unexpected(self) -> UserError:
        if not self.rest:
            return UserError(f"{self._text[:60]!r} ends too soon. Inside {{...}}, quote an expression with commas.")
        after_number = self._text[: self._at].rstrip()[-1:].isdigit()
        if after_number and re.match(r",\d", self.rest):
            return UserError(f"{self._text[:60]!r}: write decimals with a point, and no separator of thousands.")
        advice = " It is no unit that Exotherm knows; to multiply, write *." if self.rest[0].isalpha() else ""
        return UserError(f"cannot read {self._text[:60]!r} from {self.rest[:20]!r} on.{advice}")

    def _take(self, *signs: str) -> str:
        rest = self.rest
        for sign in signs:
            if rest.startswith(sign) and not (sign.isalpha() and re.match(r"[\w.]", rest[len(sign) :])):
                self._at = len(self._text) - len(rest) + len(sign)
                return sign
        return ""

    def _expect(self, sign: str) -> None:
        if not self._take(sign):
            raise self.unexpected()

    def _nested(self, rule: Callable[[], Quantity]) -> Quantity:
        self._nesting += 1
        if self._nesting > _MAX_NESTING:
            raise UserError(f"the expression is nested deeper than the limit of {_MAX_NESTING} levels.")
        result = rule()
        self._nesting -= 1
        return result

    def condition(self) -> Quantity:
        left = self._conjunction()
        while self._take("or"):
            left = Quantity(_plain("'or'", left) | _plain("'or'", self._conjunction()))
        return left

    def _conjunction(self) -> Quantity:
        left = self._negation()
        while self._take("and"):
            left = Quantity(_plain("'and'", left) & _plain("'and'", self._negation()))
        return left

    def _negation(self) -> Quantity:
        if self._take("not"):
            return Quantity(~_plain("'not'", self._nested(self._negation)))
        left = self._sum()
        if sign := self._take("<=", ">=", "<", ">"):
            right = self._sum()
            _alike("compare", left, right)
            smaller, larger = (left, right) if sign[0] == "<" else (right, left)
            return Quantity(apply(sign.replace(">", "<"), smaller.expr, larger.expr))
        return left

    def _sum(self) -> Quantity:
        left = self._product()
        while sign := self._take("+", "-"):
            right = self._product()
            # In `T + 5 degC` the five degrees are a difference.
            shift = right.offset if sign == "+" else 0.0
            dimension = _alike("add" if sign == "+" else "subtract", left, right)
            left = Quantity(apply(sign, left.expr, right.expr - shift), dimension, left.bare and right.bare)
        return left

    def _product(self) -> Quantity:
        left = self._signed()
        while sign := self._take("*", "/", "·"):
            right = self._signed()
            dimension = combined(left.dimension, right.dimension, -1 if sign == "/" else 1)
            expr = left.expr / right.expr if sign == "/" else left.expr * right.expr
            left = Quantity(expr, dimension, left.bare and right.bare)
        return left

    def _signed(self) -> Quantity:
        if sign := self._take("-", "+"):
            inner = self._nested(self._signed)
            # -10 degC is ten degrees below the scale's zero, not below absolute zero.
            return replace(inner, expr=2 * inner.offset - inner.expr) if sign == "-" else inner
        base = self._atom()
        if not self._take("^", "**"):
            return base
        power = _plain("a power", self._nested(self._signed))
        if base.dimension != NONE and power.value is None:
            raise UserError(f"{describe(base.dimension)} can be raised only to a fixed power.")
        return Quantity(base.expr**power, combined(NONE, base.dimension, power.value or 0), base.bare)

    def _atom(self) -> Quantity:
        if self._take("("):
            inner = self._nested(self.condition)
            self._expect(")")
            return inner
        rest = self.rest
        self._at = len(self._text) - len(rest)
        # A user's tag may have a hyphen or begin with a digit, as in 10-TIC-101.PV.
        odd = [name for name in self._names if rest.startswith(name) and not re.match(r"[\w.]", rest[len(name) :])]
        word = _NAME.match(rest)
        name = max([*odd, word[0] if word else ""], key=len)
        if not name and (digits := _NUMBER.match(rest)):
            self._at += digits.end()
            return self._with_unit(float(digits[0]))
        if not name:
            raise self.unexpected()
        if name in _CONSTANTS and name not in self._names:
            self._at += len(name)
            return Quantity(number(_CONSTANTS[name][0]), measure(_CONSTANTS[name][1]).dimension)
        if self._at == self._unit_end + 1 and name not in self._names and name not in _FUNCTIONS:
            raise UserError(
                f"{name[:60]!r} is neither a unit nor a known name. {suggest(name, self._names, 0)}".rstrip()
            )
        self._at += len(name)
        return self._call(name) if self._take("(") else self._look_up(name)

    def _with_unit(self, amount: float) -> Quantity:
        text = self._text[: end.end()] if (end := _PER_MOLE_OVER_R.search(self._text, self._at)) else self._text
        found = read_unit(text, self._at, lambda word: word in self._names or word in ("and", "or"))
        # In `1/min(a, b)`, min is the function.
        if found is None or self._text[found[1] :].startswith("("):
            return Quantity(number(amount), bare=True)
        unit, self._at = found
        self._unit_end = self._at if self._text[self._at : self._at + 1] in ("/", "*", "-") else -2
        return Quantity(number(amount * unit.scale + unit.offset), unit.dimension, offset=unit.offset)

    def _call(self, name: str) -> Quantity:
        if name not in _FUNCTIONS or (name == "rate" and not self._rates):
            allowed = [known for known in _FUNCTIONS if known != "rate" or self._rates]
            raise UserError(f"unknown function {name[:60]!r}. {suggest(name, allowed)}")
        args = [self._nested(self.condition)]
        while self._take(","):
            args.append(self._nested(self.condition))
        self._expect(")")
        fewest, most = _FUNCTIONS[name]
        if not fewest <= len(args) <= most:
            raise UserError(f"{name}() takes {fewest}{' or more' * (most > fewest)} values, not {len(args)}.")
        first, exprs = args[0], [arg.expr for arg in args]
        if name == "if":
            _plain("the condition of if()", first)
            return Quantity(expressions.where(*exprs), _alike("choose between", *args[1:]))
        if name in ("min", "max", "clamp", "abs"):
            function: Callable[..., Expr] = {"min": expressions.least, "max": expressions.most}.get(name, abs)
            return Quantity((expressions.clamp if name == "clamp" else function)(*exprs), _alike("compare", *args))
        if name == "sqrt":
            return Quantity(expressions.sqrt(expressions.most(first.expr, 0)), combined(NONE, first.dimension, 0.5))
        if name == "rate":
            return Quantity(apply("rate", first.expr), combined(first.dimension, measure("s").dimension, -1))
        x = _plain(f"{name}()", first)
        if name == "tanh":
            return Quantity(1 - 2 / (expressions.exp(2 * x) + 1))
        return Quantity(
            expressions.exp(x) if name == "exp" else apply("log", x) / (math.log(10) if "10" in name else 1)
        )
