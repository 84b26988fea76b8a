"""The lidar's innermost loop, written as vector instructions.

A wall covers few beams, and LLVM's own vectoriser leaves loops that short to scalar code.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

LANES = 16


@intrinsic
def paint_block(  # type: ignore[no-untyped-def]
    typing_context, nearness, cos, sin, block, first, last, a, b, cap
):
    """For the ``LANES`` beams k from ``block`` on, where first <= k <= last:

    ``nearness[k] = max(nearness[k], min(a * cos[k] + b * sin[k], cap))``

    The arrays are contiguous float32, and padded to a multiple of ``LANES``.
    """
    index, real = types.int32, types.float32
    signature = types.void(nearness, cos, sin, types.int64, index, index, real, real, real)

    def generate(context: Any, builder: Any, typed: Any, values: Any) -> Any:
        floats, int32 = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32)
        ints = ir.VectorType(int32, LANES)

        def address(position: int) -> Any:
            array = context.make_array(typed.args[position])(context, builder, values[position])
            return builder.bitcast(builder.gep(array.data, [values[3]]), floats.as_pointer())

        def spread(value: Any) -> Any:
            empty = ir.Constant(ir.VectorType(value.type, LANES), ir.Undefined)
            one = builder.insert_element(empty, value, int32(0))
            return builder.shuffle_vector(one, empty, ir.Constant(ints, [0] * LANES))

        old, cosines, sines = (builder.load(address(i), align=4) for i in range(3))
        low, high, along, across, most = (spread(value) for value in values[4:])
        beam = builder.add(spread(builder.trunc(values[3], int32)), ints(list(range(LANES))))
        new = builder.fadd(builder.fmul(along, cosines), builder.fmul(across, sines))
        new = builder.select(builder.fcmp_ordered("<", new, most), new, most)
        inside = builder.and_(
            builder.icmp_signed(">=", beam, low), builder.icmp_signed("<=", beam, high)
        )
        wins = builder.and_(inside, builder.fcmp_ordered(">", new, old))
        builder.store(builder.select(wins, new, old), address(0), align=4)
        return context.get_dummy_value()

    return signature, generate
