"""Each operation of an expression, as LLVM instructions that work on one plant or on several side by side.

Nothing calls the C library. Its functions take one value at a time, and their last bits differ between systems.
"""

import math
from collections.abc import Sequence
from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]

Value = Any

_LOW_BYTES = 0x00FF00FF00FF00FF
_BYTE_SUM_DEVIATION = (8 * (256**2 - 1) / 12) ** 0.5
# Adding this rounds a double to a whole number, which then stands in its lowest bits.
_ROUNDER = 1.5 * 2**52
_LN2_HIGH, _LN2_LOW = 0.693145751953125, 1.4286068203094173e-06


class Arithmetic:
    """Strict IEEE operations, so a plant gets the same bits in any lane and alone."""

    def __init__(self, builder: ir.IRBuilder, lanes: int) -> None:
        self._builder, self._suffix = builder, "f64" if lanes == 1 else f"v{lanes}f64"
        self.real, self._whole, self._short, self._flag = (
            kind if lanes == 1 else ir.VectorType(kind, lanes)
            for kind in (ir.DoubleType(), ir.IntType(64), ir.IntType(32), ir.IntType(1))
        )
        self._known: dict[tuple[Any, ...], Value] = {}

    def number(self, value: float) -> Value:
        return self._once(("number", value), lambda: ir.Constant(self.real, float(value)))

    def as_number(self, value: Value) -> Value:
        if value.type != self._flag:
            return value
        return self._once(("as number", id(value)), lambda: self._builder.select(value, *map(self.number, (1, 0))))

    def apply(self, op: str, args: Sequence[Value]) -> Value:
        """An operation that has been asked for before is not computed again."""
        return self._once((op, *map(id, args)), lambda: self._emit(op, args))

    def _once(self, key: tuple[Any, ...], make: Any) -> Value:
        if key not in self._known:
            self._known[key] = make()
        return self._known[key]

    def _as_flag(self, value: Value) -> Value:
        return value if value.type == self._flag else self.apply("!=", (value, self.number(0)))

    def _emit(self, op: str, args: Sequence[Value]) -> Value:
        b = self._builder
        if op == "same":
            return args[0]
        if op in ("and", "or", "not"):
            return getattr(b, f"{op}_")(*map(self._as_flag, args))
        if op == "where":
            return b.select(self._as_flag(args[0]), *map(self.as_number, args[1:]))
        x = [*map(self.as_number, args)]
        if op in ("<", "<=", "==", "!="):
            return (b.fcmp_unordered if op == "!=" else b.fcmp_ordered)(op, *x)
        if op in ("min", "max"):
            return b.select(b.fcmp_ordered("<" if op == "min" else ">", x[1], x[0]), x[1], x[0])
        if op in ("abs", "sqrt", "floor"):
            return self._intrinsic("fabs" if op == "abs" else op, *x)
        plain = {"+": b.fadd, "-": b.fsub, "*": b.fmul, "/": b.fdiv, "quotient": b.fdiv}
        return (plain.get(op) or getattr(self, f"_{op}"))(*x)

    def _intrinsic(self, name: str, *args: Value) -> Value:
        module, name = self._builder.module, f"llvm.{name}.{self._suffix}"
        signature = ir.FunctionType(self.real, [self.real] * len(args))
        return self._builder.call(module.globals.get(name) or ir.Function(module, signature, name), args)

    def _bits(self, value: int) -> Value:
        return self._once(("bits", value), lambda: ir.Constant(self._whole, (value + 2**63) % 2**64 - 2**63))

    def _polynomial(self, x: Value, coefficients: Sequence[float]) -> Value:
        """Estrin's scheme, whose products do not wait for each other as Horner's do."""
        terms = [*map(self.number, coefficients)]
        while len(terms) > 1:
            pairs = [terms[at : at + 2] for at in range(0, len(terms), 2)]
            terms = [self._intrinsic("fmuladd", pair[1], x, pair[0]) if pair[1:] else pair[0] for pair in pairs]
            x = self._builder.fmul(x, x)
        return terms[0]

    def _exp(self, x: Value) -> Value:
        """2^k · e^r, with k whole and |r| ≤ ln(2)/2."""
        b, number = self._builder, self.number
        x = self.apply("min", (self.apply("max", (x, number(-700))), number(700)))
        shifted = self._intrinsic("fmuladd", x, number(1 / math.log(2)), number(_ROUNDER))
        k = b.fsub(shifted, number(_ROUNDER))
        for part in (_LN2_HIGH, _LN2_LOW):
            x = self._intrinsic("fmuladd", k, number(-part), x)
        two_to_k = b.shl(b.add(b.bitcast(shifted, self._whole), self._bits(1023)), self._bits(52))
        return b.fmul(self._polynomial(x, [1 / math.factorial(n) for n in range(12)]), b.bitcast(two_to_k, self.real))

    def _log(self, x: Value) -> Value:
        """k·ln(2) + 2·artanh((m − 1)/(m + 1)), with x = 2^k · m and m within √2 of 1. Zero and less count as tiny."""
        b, number = self._builder, self.number
        x = self.apply("max", (x, number(1e-300)))
        bits = b.bitcast(x, self._whole)
        k = b.ashr(b.sub(bits, self._bits(0x3FE6A09E667F3BCD)), self._bits(52))
        m = b.bitcast(b.sub(bits, b.shl(k, self._bits(52))), self.real)
        s = b.fdiv(b.fsub(m, number(1)), b.fadd(m, number(1)))
        series = b.fmul(s, self._polynomial(b.fmul(s, s), [2 / (2 * n + 1) for n in range(10)]))
        result = b.fadd(b.fmul(b.sitofp(b.trunc(k, self._short), self.real), number(math.log(2))), series)
        return b.select(b.fcmp_ordered("==", x, x), result, x)

    def _power(self, base: Value, power: Value) -> Value:
        return self._exp(self._builder.fmul(power, self.apply("log", (base,))))

    def _mix(self, bits: Value) -> Value:
        """The SplitMix64 finaliser."""
        b = self._builder
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            bits = b.mul(b.xor(bits, b.lshr(bits, self._bits(shift))), self._bits(factor))
        return b.xor(bits, b.lshr(bits, self._bits(31)))

    def _normal(self, seed: Value, clock_ms: Value, source: Value) -> Value:
        """The sum of eight random bytes, with its kurtosis corrected: Gaussian to about 5 σ."""
        b, bits, number = self._builder, self._bits, self.number

        def key() -> Value:
            of_seed = self._mix(b.add(b.fptosi(seed, self._whole), bits(1)))
            return self._mix(b.add(of_seed, b.fptosi(clock_ms, self._whole)))

        stream = b.mul(b.fptosi(source, self._whole), bits(0x9E3779B97F4A7C15))
        random = self._mix(b.add(self._once(("key", id(seed), id(clock_ms)), key), stream))
        pairs = b.add(b.and_(random, bits(_LOW_BYTES)), b.and_(b.lshr(random, bits(8)), bits(_LOW_BYTES)))
        total = b.sitofp(b.trunc(b.lshr(b.mul(pairs, bits(0x0001000100010001)), bits(48)), self._short), self.real)
        z = b.fmul(b.fsub(total, number(1020)), number(1 / _BYTE_SUM_DEVIATION))
        return b.fadd(z, b.fmul(b.fmul(z, b.fsub(b.fmul(z, z), number(3))), number(1 / 150)))
