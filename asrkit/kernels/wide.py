"""Probabilities of unlimited range, held as a pair of floats: mantissa * 2 ** exponent.

One scale for a whole frame underflows when a frame's states lie thousands of nats apart, and logarithms cost an `exp`
for each arc and lose digits as they grow. An exponent for each state has neither fault, and needs only operations
that the compiler turns into vector instructions. Every function keeps its argument's precision.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from asrkit.kernels.jit import inline

ZERO = -1e37  # The exponent of probability zero. It is finite so that the difference of two of them is not NaN.
IMPOSSIBLE = -1e36  # Any exponent below this is zero.
LN2 = math.log(2)
_LN2_HIGH = 0.693359375  # Nine bits, so that its product with a whole number is exact.
_LN2_LOW = -2.1219444005469057e-4
_TAYLOR = np.array([1 / math.factorial(k) for k in range(13)])
_NEGLIGIBLE = -80  # Dropping terms this many bits down keeps denormal numbers, which are slow, out of the sums.


def _layout(kind: Any) -> tuple[Any, int, int]:
    """The integer type as wide as a float type, the bits in its fraction, and its exponent's bias."""
    return (ir.IntType(32), 23, 127) if kind == types.float32 else (ir.IntType(64), 52, 1023)


@intrinsic
def _power_of_two(typing: Any, exponent: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integer, fraction, bias = _layout(exponent)
        biased = builder.add(builder.fptosi(args[0], integer), integer(bias))
        return builder.bitcast(builder.shl(biased, integer(fraction)), args[0].type)

    return exponent(exponent), emit


@intrinsic
def split(typing: Any, value: Any) -> Any:
    """A positive number as a mantissa in [1, 2) and an exponent."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integer, fraction, bias = _layout(value)
        bits = builder.bitcast(args[0], integer)
        exponent = builder.sitofp(builder.sub(builder.lshr(bits, integer(fraction)), integer(bias)), args[0].type)
        mantissa = builder.or_(builder.and_(bits, integer((1 << fraction) - 1)), integer(bias << fraction))
        return context.make_tuple(builder, signature.return_type, [builder.bitcast(mantissa, args[0].type), exponent])

    return types.UniTuple(value, 2)(value), emit


@inline
def at_least(value: Any, floor: Any) -> Any:
    """`max` as one instruction. A NaN value stays NaN."""
    return floor if value < floor else value


@inline
def scale(exponent: Any) -> Any:
    """2 ** exponent for a whole exponent of at most 0, and zero where that is negligible."""
    real = type(exponent)
    return _power_of_two(at_least(exponent, real(_NEGLIGIBLE))) if exponent > real(_NEGLIGIBLE) else real(0)


@inline
def exp(x: Any) -> tuple[Any, Any]:
    """e ** x as a mantissa near 1 and an exponent. Minus infinity is allowed."""
    real = type(x)
    x = at_least(x, real(ZERO))
    whole = np.rint(x * real(1 / LN2))
    rest = x - whole * real(_LN2_HIGH) - whole * real(_LN2_LOW)
    rest = rest if abs(rest) < real(1) else real(0)  # x is so large that it has no fraction left.
    degree = 7 if isinstance(x, np.float32) else 12
    mantissa = real(_TAYLOR[degree])
    for k in range(degree - 1, -1, -1):
        mantissa = mantissa * rest + real(_TAYLOR[k])
    return mantissa, whole
