# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators
"""Looking at many bytes of a text in one step, which Numba does not do by itself.

A loop over single bytes is mispredicted at the end of every word and number. These are LLVM's
portable operations, so they run on any processor. Positions are not checked: a text must be
contiguous, and have `WIDTH` bytes after its last position.
"""

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

WIDTH = 16

_BYTE, _INTEGER = ir.IntType(8), ir.IntType(64)
_VECTOR = ir.VectorType(_BYTE, WIDTH)


def _load(context, builder, kind, args, target):
    data = context.make_array(kind)(context, builder, args[0]).data
    return builder.load(builder.bitcast(builder.gep(data, [args[1]]), target.as_pointer()), align=1)


def _repeated(builder, byte):
    first = builder.insert_element(_VECTOR(None), byte, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


@intrinsic
def between(_, text, at, low, high):
    """A bit for each of the next `WIDTH` bytes, the first one lowest, set if it is in the range."""

    def emit(context, builder, signature, args):
        lows, highs = (_repeated(builder, byte) for byte in args[2:])
        above = builder.sub(_load(context, builder, text, args, _VECTOR), lows)
        inside = builder.icmp_unsigned("<=", above, builder.sub(highs, lows))
        return builder.zext(builder.bitcast(inside, ir.IntType(WIDTH)), _INTEGER)

    return types.int64(text, types.int64, types.uint8, types.uint8), emit


@intrinsic
def first_set(_, bits):
    """How many bytes come before the first whose bit is set. It is `WIDTH` if none is."""

    def emit(context, builder, signature, args):
        return builder.cttz(builder.or_(args[0], _INTEGER(1 << WIDTH)), ir.IntType(1)(1))

    return types.int64(types.int64), emit


@intrinsic
def packed(_, text, at, count):
    """Up to eight bytes as the top of a number, the last one highest, with zeros below them."""

    def emit(context, builder, signature, args):
        # In two halves, because a shift by all 64 bits is undefined.
        half = builder.mul(builder.sub(_INTEGER(8), args[2]), _INTEGER(4))
        return builder.shl(builder.shl(_load(context, builder, text, args, _INTEGER), half), half)

    return types.uint64(text, types.int64, types.int64), emit
