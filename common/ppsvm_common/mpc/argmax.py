"""The largest of some secret scores, by a tournament. However its comparisons fall, each row has exactly one winner."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ppsvm_common.arrays import Ring
from ppsvm_common.mpc.comparison import negative_bit
from ppsvm_common.mpc.fixed_point import Fixed, join


@dataclass(frozen=True)
class Tournament:
    """Along the last axis, the first half plays the last, and so on among the winners."""

    best: Fixed
    upsets: list[Ring]  # For each round, the secret bits that say where the second player won.

    @classmethod
    async def play(cls, scores: Fixed, range_bits: int, ignored_bits: int = 0) -> Self:
        """The scores are masked, and differ by under 2^range_bits. Their lowest `ignored_bits` may not count."""
        upsets, bits = [], scores.scale + range_bits
        while half := scores.shape[-1] // 2:
            lead = scores[..., :half] - scores[..., -half:]
            upsets.append(await negative_bit(scores.engine.role, lead.masked.masking, bits, ignored_bits))
            larger = await (scores[..., :half] - await lead.times_bit(upsets[-1])).mask()
            scores = join([larger, scores[..., half:-half]], -1)
        return cls(scores, upsets)

    async def award(self, prize: Fixed) -> Fixed:
        """Put each row's masked prize in its winner's place, and zeros elsewhere. The result is not masked."""
        for played, upset in reversed(list(enumerate(self.upsets))):
            half = upset.shape[-1]
            seconds = await prize[..., :half].times_bit(upset)
            if played:
                seconds = await seconds.mask()
            prize = join([prize[..., :half] - seconds, prize[..., half:], seconds], -1)
        return prize


async def winners(scores: Fixed, range_bits: int) -> Fixed:
    """Mark each row's highest score with a 1, for |scores| < 2^range_bits. One column stands for two classes."""
    engine, count = scores.engine, scores.shape[-1]
    if count == 1:
        last = await (-scores).is_negative(range_bits)
        return join([1 - last, last], -1)
    # Low bits that differ by column break every tie, in favour of the first.
    scores = scores.unmasked.extended(scores.scale + (count - 1).bit_length())
    played = await Tournament.play(await (scores - np.arange(count) / 2**scores.scale).mask(), range_bits + 1)
    return await played.award(Fixed(engine, engine.integers(np.ones(played.best.shape))))
