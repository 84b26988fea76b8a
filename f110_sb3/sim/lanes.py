"""Inner steps of making and reading scans, as vector instructions over ``LANES`` values at a time.

LLVM's own vectoriser leaves loops this short to scalar code. It lowers these vectors to whatever
the processor has: one AVX-512 register, two of AVX2, or four of NEON.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from f110_sb3.sim.jit import instruction, vector_kernel

LANES = 16
AX, AY, BX, BY, PER_SQUARE, BLOCK = (LANES * row for row in range(6))
"""Where each row starts in a block of segments: both ends, and one over the squared length."""
BATCH = 4
"""Blocks projected before any is painted: independent work that the processor can overlap."""
FIRST, LAST, ALONG, ACROSS, CAP, NEAREST, RESULTS = (BATCH * LANES * row for row in range(7))
"""Where each row starts in what ``project`` writes."""

_OVERLAP = 1e-5
"""rad. More than the error of ``_angle``, so that no beam slips between two segments."""
_ARCTANGENT = (-0.0161657367, 0.0429096138, -0.07528964, 0.1065626393, -0.1420889944, 0.1999355085)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INT = ir.IntType(32)


class _Vector:
    """A vector of float32 in code being generated, with arithmetic operators."""

    value: Any

    def __init__(self, builder: Any, value: Any) -> None:
        if isinstance(value, _Vector):
            value = value.value
        elif isinstance(value, float | int):
            value = _FLOATS([float(value)] * LANES)
        elif value.type != _FLOATS:  # one scalar in every lane
            value = builder.insert_element(_FLOATS(ir.Undefined), value, _INT(0))
            value = builder.shuffle_vector(value, value, ir.VectorType(_INT, LANES)([0] * LANES))
        self.builder, self.value = builder, value

    def _apply(self, operation: str, other: Any) -> "_Vector":
        operands = self.value, _Vector(self.builder, other).value
        return _Vector(
            self.builder, getattr(self.builder, operation)(*operands, flags=["contract"])
        )

    def __add__(self, other: Any) -> "_Vector":
        return self._apply("fadd", other)

    def __sub__(self, other: Any) -> "_Vector":
        return self._apply("fsub", other)

    def __mul__(self, other: Any) -> "_Vector":
        return self._apply("fmul", other)

    def __rsub__(self, other: Any) -> "_Vector":
        return _Vector(self.builder, other) - self

    def __rtruediv__(self, other: Any) -> "_Vector":
        return _Vector(self.builder, other)._apply("fdiv", self)

    def test(self, relation: str, other: Any) -> Any:
        return self.builder.fcmp_ordered(relation, self.value, _Vector(self.builder, other).value)

    def where(self, mask: Any, other: Any) -> "_Vector":
        """This vector where ``mask`` holds, and ``other`` elsewhere."""
        chosen = self.builder.select(mask, self.value, _Vector(self.builder, other).value)
        return _Vector(self.builder, chosen)

    def min(self, other: Any) -> "_Vector":
        return self.call("minnum", other)

    def max(self, other: Any) -> "_Vector":
        """Not a compare and a select: stored, those become a masked store, slow on AMD's AVX2."""
        return self.call("maxnum", other)

    def call(self, name: str, *others: Any) -> "_Vector":
        """An LLVM intrinsic, on values that are never NaN."""
        values = [_Vector(self.builder, value).value for value in (self, *others)]
        kind, name = ir.FunctionType(_FLOATS, [_FLOATS] * len(values)), f"llvm.{name}.v{LANES}f32"
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return _Vector(self.builder, self.builder.call(function, values, fastmath=["nnan", "nsz"]))


class _Rows:
    """A contiguous float32 array, read and written a vector at a time from ``start`` on."""

    def __init__(
        self, context: Any, builder: Any, kind: Any, array: Any, start: Any = None
    ) -> None:
        data = context.make_array(kind)(context, builder, array).data
        self.builder, self.data = builder, data if start is None else builder.gep(data, [start])

    def address(self, offset: int) -> Any:
        return self.builder.bitcast(
            self.builder.gep(self.data, [_INT(offset)]), _FLOATS.as_pointer()
        )

    def __getitem__(self, offset: int) -> _Vector:
        return _Vector(self.builder, self.builder.load(self.address(offset), align=4))

    def __setitem__(self, offset: int, vector: _Vector) -> None:
        self.builder.store(vector.value, self.address(offset), align=4)


def _bits(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(LANES)), ir.IntType(64))


def _angle(x: _Vector, y: _Vector) -> _Vector:
    """atan2(y, x), by the series of Abramowitz and Stegun, 4.4.49."""
    wide, high = x.call("fabs"), y.call("fabs")
    ratio = wide.min(high) * (1.0 / wide.max(high).max(1e-20))
    square = ratio * ratio
    series = square * 0.0028662257
    for coefficient in (*_ARCTANGENT, -0.3333314528):
        series = (series + coefficient) * square
    angle = ratio + ratio * series
    angle = (math.pi / 2 - angle).where(high.test(">", wide), angle)
    angle = (math.pi - angle).where(x.test("<", 0.0), angle)
    return (0.0 - angle).where(y.test("<", 0.0), angle)


@instruction
def project(
    typing_context: Any,
    block: Any,
    out: Any,
    x: Any,
    y: Any,
    cos: Any,
    sin: Any,
    half_fov: Any,
    per_radian: Any,
    blind: Any,
    reach: Any,
) -> Any:
    """Place a block of segments as seen from a sensor. Returns a bit for each that a beam hits.

    For each segment, ``out`` gets its FIRST and LAST beam; ALONG and ACROSS, whose dot product with
    a beam's direction is one over its range; and CAP, a bound on that. NEAREST keeps the least
    squared distance seen in each lane. No beam points where ``x + blind * |y| <= 0``, so a block
    whose segments all lie there, face away or are out of reach is spared the arctangents.
    """

    def generate(context: Any, builder: Any, typed: Any, values: Any) -> Any:
        segments, results = (_Rows(context, builder, typed.args[i], values[i]) for i in range(2))
        x, y, cos, sin, half_fov, per_radian, blind, reach = (
            _Vector(builder, v) for v in values[2:]
        )

        def seen(row_x: int, row_y: int) -> tuple[_Vector, _Vector]:
            dx, dy = segments[row_x] - x, segments[row_y] - y
            return cos * dx + sin * dy, cos * dy - sin * dx

        (ax, ay), (bx, by) = seen(AX, AY), seen(BX, BY)
        ex, ey = bx - ax, by - ay
        area = ax * ey - ay * ex
        share = (0.0 - (ax * ex + ay * ey) * segments[PER_SQUARE]).max(0.0).min(1.0)
        nx, ny = ax + share * ex, ay + share * ey
        nearest = nx * nx + ny * ny
        results[NEAREST] = results[NEAREST].min(nearest)
        ahead = (ax + ay.call("fabs") * blind).max(bx + by.call("fabs") * blind)
        facing = builder.and_(area.test(">", 1e-12), ahead.test(">", 0.0))
        facing = builder.and_(facing, nearest.test("<", reach * reach))
        hits = cgutils.alloca_once_value(builder, _bits(builder, facing))
        with builder.if_then(cgutils.is_not_null(builder, builder.load(hits))):
            first = ((_angle(ax, ay) + half_fov - _OVERLAP) * per_radian).call("ceil")
            last = ((_angle(bx, by) + half_fov + _OVERLAP) * per_radian).call("floor")
            per_area = 1.0 / area.max(1e-12)
            results[FIRST], results[LAST] = first, last
            results[ALONG], results[ACROSS] = ey * per_area, (0.0 - ex) * per_area
            # However a beam grazes a segment, it may not read much nearer than the nearest point.
            results[CAP] = 1.0 / nx.call("fabs").max(ny.call("fabs")).max(1e-6)
            # first == last + 1 falls between two beams. first > last + 1 passes behind the sensor.
            hit = builder.and_(facing, (first - last).test("!=", 1.0))
            top = half_fov * per_radian * 2 + 0.5
            unseen = builder.or_(last.test("<", 0.0), first.test(">", top))
            hit = builder.and_(hit, builder.or_(builder.not_(unseen), first.test(">", last)))
            builder.store(_bits(builder, hit), hits)
        return builder.load(hits)

    return types.int64(block, out, *[types.float32] * 8), generate


@instruction
def paint(
    typing_context: Any,
    nearness: Any,
    cos: Any,
    sin: Any,
    start: Any,
    first: Any,
    last: Any,
    along: Any,
    across: Any,
    cap: Any,
) -> Any:
    """For the ``LANES`` beams k from ``start`` on, where first <= k <= last:

    ``nearness[k] = max(nearness[k], min(along * cos[k] + across * sin[k], cap))``
    """

    def generate(context: Any, builder: Any, typed: Any, values: Any) -> Any:
        rows = [_Rows(context, builder, typed.args[i], values[i], values[3]) for i in range(3)]
        first, last, along, across, cap = (_Vector(builder, value) for value in values[4:])
        beam = _Vector(builder, _FLOATS([float(lane) for lane in range(LANES)]))
        beam += builder.sitofp(values[3], ir.FloatType())
        inside = builder.and_(beam.test(">=", first), beam.test("<=", last))
        new = (along * rows[1][0] + across * rows[2][0]).min(cap).where(inside, 0.0)
        rows[0][0] = rows[0][0].max(new)
        return context.get_dummy_value()

    return types.void(nearness, cos, sin, types.int64, *[types.float32] * 5), generate


def _load_window(context: Any, builder: Any, typed: Any, values: Any) -> _Vector:
    """The ``LANES`` values of an array from an index on. Lanes past its end are infinite."""
    size = context.make_array(typed.args[0])(context, builder, values[0]).nitems
    left = builder.sitofp(builder.sub(size, values[1]), ir.FloatType())
    mask = _Vector(builder, _FLOATS([float(lane) for lane in range(LANES)])).test("<", left)
    address = _Rows(context, builder, typed.args[0], values[0], values[1]).address(0)
    kind = ir.FunctionType(_FLOATS, [address.type, _INT, mask.type, _FLOATS])
    load = cgutils.get_or_insert_function(builder.module, kind, f"llvm.masked.load.v{LANES}f32.p0")
    return _Vector(
        builder, builder.call(load, [address, _INT(4), mask, _FLOATS([math.inf] * LANES)])
    )


def _least_lane(builder: Any, least: _Vector) -> Any:
    indices = ir.VectorType(_INT, LANES)
    for shift in (8, 4, 2, 1):
        order = indices([lane ^ shift for lane in range(LANES)])
        least = least.min(builder.shuffle_vector(least.value, least.value, order))
    return builder.extract_element(least.value, _INT(0))


@instruction
def _smallest_of_many(typing_context: Any, ranges: Any) -> Any:
    """For at least ``LANES`` values. The last window overlaps the one before it."""

    def generate(context: Any, builder: Any, typed: Any, values: Any) -> Any:
        def window(start: Any) -> _Vector:
            return _Rows(context, builder, typed.args[0], values[0], start)[0]

        size = context.make_array(typed.args[0])(context, builder, values[0]).nitems
        last = builder.sub(size, size.type(LANES))
        least = cgutils.alloca_once_value(builder, window(last).value)
        with cgutils.for_range_slice(builder, size.type(0), last, size.type(LANES)) as (start, _):
            builder.store(window(start).min(builder.load(least)).value, least)
        return _least_lane(builder, _Vector(builder, builder.load(least)))

    return types.float32(ranges), generate


@vector_kernel
def smallest(ranges: NDArray) -> float:
    """The minimum of a contiguous float32 array."""
    if len(ranges) >= LANES:
        return _smallest_of_many(ranges)
    least = np.float32(math.inf)
    for k in range(len(ranges)):
        least = min(least, ranges[k])
    return least  # type: ignore[return-value]


def _comparison(relation: str) -> Any:
    @instruction
    def compare(typing_context: Any, ranges: Any, start: Any, limit: Any) -> Any:
        def generate(context: Any, builder: Any, typed: Any, values: Any) -> Any:
            mask = _load_window(context, builder, typed, values).test(relation, values[2])
            return _bits(builder, mask)

        return types.int64(ranges, types.int64, types.float32), generate

    return compare


below, equal = _comparison("<"), _comparison("==")
"""``(ranges, start, limit)``: a bit for each of the ``LANES`` ranges from ``start`` on."""


@instruction
def lowest_bit(typing_context: Any, mask: Any) -> Any:
    """The index of the lowest set bit."""

    def generate(context: Any, builder: Any, typed: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(1))

    return types.int64(types.int64), generate
