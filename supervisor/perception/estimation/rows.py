"""The one operation on matrices that the filters spend their time in, as vector instructions.

numba's own loops are built for long rows. On a filter's few dozen states, their set-up costs more than the arithmetic.
"""

from collections.abc import Callable
from typing import Any, cast

import numba
from llvmlite import ir  # type: ignore[import-untyped]
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from twin.compiled import Array

BLOCK = 4


@register_jitable  # type: ignore[untyped-decorator]
def padded(size: int) -> int:
    return -(-size // BLOCK) * BLOCK


def _add_row(_typing: Any, target: Any, row: Any, factor: Any, source: Any, origin: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        block, lanes = ir.VectorType(ir.DoubleType(), BLOCK), ir.VectorType(ir.IntType(32), BLOCK)

        def blocks_of(argument: int) -> Any:
            matrix = context.make_array(signature.args[argument])(context, builder, arguments[argument])
            first = builder.mul(arguments[argument + 1], builder.extract_value(matrix.shape, 1))
            return builder.bitcast(builder.gep(matrix.data, [first]), block.as_pointer())

        sums, terms, zero = blocks_of(0), blocks_of(3), ir.Constant(block, None)
        first = builder.insert_element(zero, arguments[2], ir.Constant(lanes.element, 0))
        factors = builder.shuffle_vector(first, zero, ir.Constant(lanes, None))
        with cgutils.for_range(builder, builder.udiv(arguments[5], arguments[5].type(BLOCK))) as loop:
            at, term = builder.gep(sums, [loop.index]), builder.load(builder.gep(terms, [loop.index]), align=8)
            builder.store(builder.fadd(builder.load(at, align=8), builder.fmul(factors, term)), at, align=8)

    matrix = numba.float64[:, ::1]
    return numba.void(matrix, numba.intp, numba.float64, matrix, numba.intp, numba.intp), generate


# In a kernel, `add_row(target, row, factor, source, origin, size)` adds factor × source[origin, :size] to
# target[row, :size]. The size has to be `padded`.
add_row = cast(Callable[[Array, int, float, Array, int, int], None], intrinsic(_add_row))
