"""The largest of some secret scores, by a tournament. All of it is exact, so each row has exactly one winner."""

import numpy as np

from ppsvm_common.mpc.fixed_point import Fixed, join


async def winners(scores: Fixed, range_bits: int) -> Fixed:
    """Mark each row's highest score with a 1, for |scores| < 2^range_bits. One column stands for two classes."""
    if scores.shape[-1] > 1:
        return (await largest(scores, range_bits))[1]
    last = await (-scores).is_negative(range_bits)
    return join([1 - last, last], -1)


async def largest(scores: Fixed, range_bits: int) -> tuple[Fixed, Fixed]:
    """Return the highest score along the last axis, to within one unit, and a 1 in its place."""
    count = scores.shape[-1]
    # Low bits that differ by column break every tie, in favour of the first.
    scores = scores.unmasked.extended(scores.scale + (count - 1).bit_length())
    distinct = best = scores - np.arange(count) / 2**scores.scale
    while (left := best.shape[-1]) > 1:
        first, second = best[..., : left // 2], best[..., -(left // 2) :]
        larger = first - await negative_part(first - second, range_bits + 1)
        best = join([larger, best[..., left // 2 : -(left // 2)]], -1)
    return best, 1 - await (distinct - best).is_negative(range_bits + 1)


async def negative_part(x: Fixed, range_bits: int) -> Fixed:
    """Return min(x, 0) for |x| < 2^range_bits. It is exact, since the one bit that is truncated is a zero."""
    return (await x.extended(x.scale + 1).truncate_relu(x.scale, range_bits, exact_bits=x.scale + 1))[1]
