"""What the loops that `fusion` writes may call. Each form lets them take several rows at once."""

from typing import Any

import numpy as np

from evalspark.core.grid import ABOVE_ONE, BELOW_ZERO, FIXED_POINTS

BLOCK_ROWS = 256
"""A loop computes the values of so many rows before it uses them: few enough for the cache."""
FINEST_COMPILED_K = 13
FEW_CUTS = 4
UNSURE = 2**30  # beyond every key up to that resolution

_ZERO, _ONE = FIXED_POINTS[0.0], FIXED_POINTS[1.0]
_LN_2 = 0.6931471805599453


def primitives() -> dict[str, Any]:
    """By the names that they have in a loop. This imports Numba."""
    import numba

    options: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}
    instructions = _instructions()
    return {
        "np": np,
        "ln": numba.njit(_ln, forceinline=True, **options),
        "fill_slots": numba.njit(_slot_filler(instructions["block"]), **options),
        **instructions,
    }


def _slot_filler(block: Any) -> Any:
    def fill_slots(slots: Any, scores: Any, size: int, k: int, cuts: tuple[float, ...]) -> None:
        """Those of a block's scores; or `UNSURE` or more, as for one score in 400 at k = 10.

        It takes the logarithm as `_ln` does, but in single precision. That is off by less than
        3.2e-7 + 1.3e-7 * abs(logarithm), so it gives the key unless a bucket's edge is as near.
        """
        single, whole = np.float32, np.int32
        signed, complements, others = block(np.float32), block(np.float32), block(np.int32)
        zero, one, factor = whole(_ZERO << k), whole(_ONE << k), single(1 << k)
        above_one, below_zero = whole(ABOVE_ONE << k), whole(BELOW_ZERO << k)
        for i in range(size):
            score = scores[i]
            signed[i], complements[i] = score, 1 - score
            others[i] = zero if score == 0 else one if score == 1 else 0 if score == 0.5 else UNSURE
            slots[i] = whole(score >= cuts[0]) + whole(score >= cuts[1])
            slots[i] += whole(score >= cuts[2]) + whole(score >= cuts[3])
        for i in range(size):
            is_below, is_above = signed[i] < single(0), complements[i] < single(0)
            odds = abs(signed[i]) / (single(1) if is_below | is_above else complements[i])
            bits = whole(single(odds).view(np.int32) + (0x3F800000 - 0x3F3504F3))
            rest = whole((bits & 0x7FFFFF) + 0x3F3504F3).view(np.float32) - single(1)
            ratio = rest / (single(2) + rest)
            square = ratio * ratio
            series = single(2 / 3) + square * (single(2 / 5) + square * single(2 / 7))
            logarithm = ratio * (single(2) + square * series)
            logarithm += single(whole(whole(bits >> 23) - 127)) * single(_LN_2)

            position = logarithm * (-factor if is_below else factor)
            key = np.floor(position)
            doubt = single(4e-7) * factor + single(2e-7) * abs(position)
            is_clear = abs(position - key - single(0.5)) < single(0.4999999) - doubt
            offset = above_one if is_above else below_zero if is_below else whole(0)
            is_sure = is_clear & (abs(logarithm) < single(80))
            slots[i] += whole(whole(key) + offset) if is_sure else others[i]

    return fill_slots


def _ln(value: float) -> float:
    """The system's logarithm takes one row at a time. This one may differ in the last digit.

    With value = 2**exponent * (1 + rest), ln(1 + rest) is the series of 2 * atanh(ratio).
    The long numbers are the bits of 1 and of the root of 1/2, the least that 1 + rest can be.
    """
    is_tiny = value < 2.0**-1022
    bits = np.float64(value * 2.0**54 if is_tiny else value).view(np.int64)
    bits += 0x3FF0000000000000 - 0x3FE6A09E667F3BCD
    exponent = np.float64(np.int32(bits >> 52)) - (1023.0 + 54 if is_tiny else 1023.0)
    rest = np.int64((bits & 0xFFFFFFFFFFFFF) + 0x3FE6A09E667F3BCD).view(np.float64) - 1
    ratio = rest / (2 + rest)
    square = ratio * ratio
    fourth = square * square
    odd = 2 / 3 + fourth * (2 / 7 + fourth * (2 / 11 + fourth * (2 / 15 + fourth * (2 / 19))))
    even = 2 / 5 + fourth * (2 / 9 + fourth * (2 / 13 + fourth * (2 / 17 + fourth * (2 / 21))))
    result = exponent * _LN_2 + (rest - ratio * (rest - (square * odd + fourth * even)))
    return (float(result) if value < np.inf else value) if value > 0 else np.nan


def _instructions() -> dict[str, Any]:
    """`block(kind)` is room on the stack for a value of each row of a block.

    `prefetch(array, index)` asks the processor for an entry. It may lie beyond the array's end.
    `add_all(array, start, values)` adds a tuple of doubles to the entries from `start` on.
    """
    from llvmlite import ir
    from numba import types
    from numba.core.cgutils import alloca_once, unpack_tuple
    from numba.extending import intrinsic

    whole = ir.IntType(32)

    def entry(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        return builder.bitcast(builder.gep(array.data, [arguments[1]]), kind.as_pointer())

    def block(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = context.get_data_type(signature.return_type.dtype)
        return alloca_once(builder, kind, size=BLOCK_ROWS)

    def prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = entry(context, builder, signature, arguments, ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [address.type, whole, whole, whole])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        for_reading, in_all_caches, as_data = whole(0), whole(3), whole(1)
        builder.call(function, [address, for_reading, in_all_caches, as_data])

    def add_all(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values = unpack_tuple(builder, arguments[2])
        vector = ir.Constant(ir.VectorType(ir.DoubleType(), len(values)), None)
        for index, value in enumerate(values):
            vector = builder.insert_element(vector, value, whole(index))
        address = entry(context, builder, signature, arguments, vector.type)
        builder.store(builder.fadd(builder.load(address, align=8), vector), address, align=8)

    return {
        "block": intrinsic(lambda _, kind: (types.CPointer(kind.instance_type)(kind), block)),
        "prefetch": intrinsic(lambda _, array, index: (types.void(array, index), prefetch)),
        "add_all": intrinsic(
            lambda _, array, start, values: (types.void(array, start, values), add_all)
        ),
    }
