"""Units of measure as people type them. Pint knows the words; everything is converted to SI when a file is read."""

import hashlib
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from twin.config.cache import cached
from twin.errors import UserError

# Powers of metre, kilogram, second, kelvin, mole and ampere.
Dimension = tuple[float, ...]
NONE: Dimension = (0, 0, 0, 0, 0, 0)
GAS_CONSTANT = 8.314462618  # J/(mol·K)

_BASES = {"length": "m", "mass": "kg", "time": "s", "temperature": "K", "substance": "mol", "current": "A"}
_ATMOSPHERE_PA = 101_325.0
_GAUGE = {"barg": "bar", "mbarg": "mbar", "psig": "psi", "kpag": "kPa", "mpag": "MPa"}
_SPELLINGS = {
    **dict.fromkeys(("C", "°C", "ºC", "℃", "degc", "DegC", "DEGC", "°c"), "degC"),
    **dict.fromkeys(("F", "°F", "ºF", "℉", "degf", "DegF", "DEGF"), "degF"),
    **{"°K": "K", "hr": "h", "hrs": "h", "Hr": "h", "mins": "min", "Min": "min"},
    **{"gpm": "gallon/min", "lpm": "L/min", "LPM": "L/min", "GPM": "gallon/min", "BTU": "Btu", "kgmol": "kmol"},
    **{"M": "mol/L", "mM": "mmol/L", "rpm": "1/min", "RPM": "1/min", "%": "percent", "pH": "dimensionless"},
    **{"R": "degR", "°R": "degR", "bbl": "oil_barrel", "gmol": "mol", "lbm": "lb", "MMBtu": "MBtu", "KPa": "kPa"},
    **{"gph": "gallon/h", "lph": "L/h", "cfm": "ft**3/min", "Bar": "bar", "PSI": "psi", "Sec": "s", "H": "h"},
    **{f"K{unit}": f"k{unit}" for unit in ("g", "J", "W", "mol", "cal")},
}
# Units that people write as two words.
_TWO_WORDS = re.compile(
    r"\b(?:(deg) ([CFRK])|(lb|kg|g)[- ](mol)e?|([Bb]ar|psi|[kM]Pa) ([ga]))\b"
    r"|(°) ([CFR])\b|\b([Bb]ar|psi|[kM]Pa) ?\(([ga])\)"
)
_GLUED = re.compile(r"(m[23²³]|ft[23²³]|k?g|lb|k?mol|[Ll])(K|°?[CF])")  # as in W/m2K
_POWER = re.compile(r"(.*?[^\d⁻²³¹-])(-?\d|⁻?[¹²³])")
_RAISED = str.maketrans("⁻¹²³", "-123")
_NAMES = {
    "": "a plain number",
    "K": "a temperature",
    "s": "a time",
    "1/min": "a rate",
    "m": "a length",
    "m2": "an area",
    "L": "a volume",
    "L/min": "a volume flow",
    "mol": "an amount",
    "mol/min": "a molar flow",
    "mol/L": "a concentration",
    "mol/(L*min)": "a reaction rate",
    "kg": "a mass",
    "kg/h": "a mass flow",
    "kg/L": "a density",
    "bar": "a pressure",
    "kJ": "an energy",
    "kW": "a power",
    "kJ/mol": "a molar energy",
    "kJ/K": "a heat capacity",
    "kJ/(L*K)": "a heat capacity per volume",
    "kJ/(kg*K)": "a specific heat",
    "kJ/(mol*K)": "a molar heat capacity",
    "W/K": "a heat transfer UA",
    "K/min": "a rate of temperature change",
}


@dataclass(frozen=True)
class Measure:
    """A unit: its value in SI is `scale` times the number, plus `offset` for °C, °F and gauge pressures."""

    scale: float = 1.0
    dimension: Dimension = NONE
    offset: float = 0.0

    def __mul__(self, other: "Measure") -> "Measure":
        return Measure(self.scale * other.scale, combined(self.dimension, other.dimension))

    def __pow__(self, power: float) -> "Measure":
        return self if power == 1 else Measure(self.scale**power, combined(NONE, self.dimension, power))

    def from_si(self, value: float, difference: bool = False) -> float:
        """Rounded, so that a number that was typed in this unit comes back as it was typed."""
        return float(f"{(value - (0 if difference else self.offset)) / self.scale:.13g}")


def combined(first: Dimension, second: Dimension, power: float = 1) -> Dimension:
    return tuple(round(a + b * power, 6) + 0 for a, b in zip(first, second, strict=True))


@cache
def _registry() -> Any:
    import pint

    registry: Any = pint.UnitRegistry()
    registry.define("lbmol = 453.59237 mol")
    registry.define("normal_cubic_metre = 44.615 mol")  # of an ideal gas at 0 °C and 1 atm
    return registry


@cache
def unit_word(word: str) -> Measure | None:
    """One word, such as `kJ`, `m3`, `m³` or `barg`. None if it is no unit."""
    if word.lower()[:-1] + "g" in _GAUGE and word[-1] in "gGaA":
        plain = measure(_GAUGE[word.lower()[:-1] + "g"])
        return Measure(plain.scale, plain.dimension, _ATMOSPHERE_PA * (word[-1] in "gG"))
    if glued := _GLUED.fullmatch(word):
        return measure(glued[1]) * measure(glued[2])
    if word in ("Nm3", "Nm³"):
        word = "normal_cubic_metre"
    if raised := _POWER.fullmatch(word):
        base = unit_word(raised[1])
        return base and base ** int(raised[2].translate(_RAISED))
    if not (word in _SPELLINGS or word.isidentifier()) or len(word) > 30 or word.startswith("_"):
        return None
    source = Path(__file__).read_bytes()
    return cached("units", hashlib.sha256(source + word.encode()).hexdigest()[:32], lambda: _look_up(word))


def _look_up(word: str) -> Measure | None:
    """Pint takes half a second and 20 MB to load, so its answers are cached."""
    try:
        unit = _registry().parse_units(_SPELLINGS.get(word, word))
        zero, one = (_registry().Quantity(amount, unit).to_base_units().magnitude for amount in (0.0, 1.0))
    except (AttributeError, ValueError, TypeError, ArithmeticError):  # Pint's errors derive from these
        return None
    powers = {name.strip("[]"): power for name, power in unit.dimensionality.items()}
    if powers.keys() - _BASES.keys() or (zero and "temperature" not in powers):  # a bel has a zero of its own
        return None
    return Measure(float(f"{one - zero:.13g}"), tuple(powers.get(name, 0) for name in _BASES), float(f"{zero:.13g}"))


def joined(text: str) -> str:
    """With `deg C`, `lb-mol`, `bar(g)` and their like as one word."""
    return _TWO_WORDS.sub(lambda found: "".join(filter(None, found.groups())), text)


WORD = r"[^\W\d][\w°⁻]*(?:-\d(?![\d.]))?|[°º][A-Za-z]|[%℃℉]"
_TOKEN = re.compile(rf"\s*({WORD}|1(?=\s*/)|\*\*|[*/·⋅.()^]|-?\d+(?:\.\d+)?)")


def read_unit(text: str, start: int = 0, is_name: Any = lambda word: False) -> tuple[Measure, int] | None:
    """The longest unit at `start`, and where it ends. After its first word, it stops before a variable's name.

    Words side by side bind more tightly than a slash, so `J/mol K` is J/(mol·K), as its writer means.
    """

    def token(at: int) -> tuple[str, int]:
        found = _TOKEN.match(text, at)
        return (found[1], found.end()) if found else ("", at)

    def factor(at: int, depth: int) -> tuple[Measure, int] | None:
        word, end = token(at)
        if word == "(" and depth < 5:
            inner = product(end, depth + 1)
            found = (inner[0], token(inner[1])[1]) if inner and token(inner[1])[0] == ")" else None
        elif word == "1" and at == start:
            found = Measure(), end
        else:
            taken = at > start and is_name(re.match(r"[\w.]*", text[end - len(word) :])[0])  # type: ignore[index]
            found = None if taken or not (unit := unit_word(word)) else (unit, end)
        if found and token(found[1])[0] in ("^", "**"):
            power, end = token(token(found[1])[1])
            found = (found[0] ** float(power), end) if re.fullmatch(r"-?\d(\.\d+)?", power) else found
        return found

    def side_by_side(at: int, depth: int) -> tuple[Measure, int] | None:
        found = factor(at, depth)
        while found:
            sign, after = token(found[1])
            if sign == "(" or not (more := factor(after if sign in ("·", "⋅", ".") else found[1], depth)):
                break
            found = found[0] * more[0], more[1]
        return found

    def product(at: int, depth: int) -> tuple[Measure, int] | None:
        found = (Measure(), at) if at == start and token(at)[0] == "/" else side_by_side(at, depth)
        while found and (sign := token(found[1]))[0] in ("*", "/") and (more := side_by_side(sign[1], depth)):
            found = found[0] * more[0] ** (1 if sign[0] == "*" else -1), more[1]
        return found if found and found[1] > at else None

    return product(start, 0)


@cache
def measure(text: str) -> Measure:
    if text.strip() in ("", "-"):
        return Measure()
    if (found := read_unit(whole := joined(text))) and not whole[found[1] :].strip():
        return found[0]
    raise UserError(f"{text[:60]!r} is not a unit. Write one such as degC, L/min, barg or kJ/(kg*K).")


def usual_unit(dimension: Dimension) -> str:
    """What a tag of this dimension is shown in, unless its file says otherwise."""
    for unit in _NAMES:
        if measure(unit).dimension == dimension:
            return unit
    powers = zip(_BASES.values(), dimension, strict=True)
    return "*".join(base + f"^{power:g}" * (power != 1) for base, power in powers if power)


def describe(dimension: Dimension) -> str:
    unit = usual_unit(dimension)
    return _NAMES[unit] + f" ({unit})" * bool(unit) if unit in _NAMES else f"a quantity in {unit}"
