"""Secret fixed-point numbers that carry their scale, so that a protocol reads like its formulas.

The scale is public and costs no message. Sums and products are exact modulo 2^64, and only truncation rounds.
The caller chooses fraction bits that leave room for its values: docs/secure-training.md derives the solver's.
"""

import itertools
import operator
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from ppsvm_common.arrays import Floats, Indices, Ring, Shape
from ppsvm_common.compute.ring import from_ring, to_ring
from ppsvm_common.mpc.engine import Engine
from ppsvm_common.mpc.values import Masked, Shared, concatenate
from ppsvm_common.study.disclosures import Disclosure


@dataclass(slots=True)
class Fixed:
    """The numbers `secret` / 2^bits. Both factors of a product of secrets must be masked."""

    engine: Engine
    secret: Shared
    # With an array, which broadcasts, each row or column has its own scale. Such a value can only be truncated.
    bits: int | Indices = 0

    __array_ufunc__ = None  # Makes numpy leave `array * fixed` to this class.

    def __bool__(self) -> NoReturn:
        self.secret.__bool__()

    @property
    def shape(self) -> Shape:
        return self.secret.shape

    @property
    def scale(self) -> int:
        """The fraction bits, which must be the same for all elements."""
        return operator.index(self.bits)

    @property
    def masked(self) -> Masked:
        if not isinstance(self.secret, Masked):
            raise TypeError("a secret must be masked before it is a factor")
        return self.secret

    @property
    def unmasked(self) -> "Fixed":
        """The same numbers without their mask, which halves the work of a linear operation."""
        return Fixed(self.engine, Shared(self.secret.share, self.secret.among_parties), self.bits)

    @property
    def T(self) -> "Fixed":
        return self.apply(np.transpose)

    def apply(self, linear: Callable[[Ring], Ring]) -> "Fixed":
        return Fixed(self.engine, self.secret.apply(linear), self.scale)

    def sum(self, axis: int | None = None) -> "Fixed":
        """Sum along an axis, or all of them, and keep every axis."""
        return self.apply(lambda array: array.sum(axis, keepdims=True))

    def __getitem__(self, index: Any) -> "Fixed":
        return Fixed(self.engine, self.secret[index], self.scale)

    def extended(self, bits: int) -> "Fixed":
        """The same numbers with at least as many fraction bits."""
        if bits == self.scale:
            return self
        if bits < self.scale:
            raise ValueError("fraction bits can be dropped only by truncation")
        return Fixed(self.engine, self.secret * (1 << bits - self.scale), bits)

    def ldexp(self, exponents: int | Indices) -> "Fixed":
        """Multiply by 2^exponents, which changes only the scale."""
        return Fixed(self.engine, self.secret, self.bits - exponents)

    def __add__(self, other: "Fixed | float | Floats") -> "Fixed":
        return self._aligned(operator.add, other)

    def __sub__(self, other: "Fixed | float | Floats") -> "Fixed":
        return self._aligned(operator.sub, other)

    def __rsub__(self, other: float | Floats) -> "Fixed":
        return -(self - other)

    def __neg__(self) -> "Fixed":
        return Fixed(self.engine, -self.secret, self.bits)

    def __mul__(self, other: "Fixed | float | Ring") -> "Fixed":
        """Multiply exactly by a secret, by public integers, or by a short binary fraction such as 1.75."""
        if isinstance(other, Fixed):
            return Fixed(self.engine, self.engine.multiply(self.masked, other.masked), self.bits + other.bits)
        factor, denominator = other.as_integer_ratio() if isinstance(other, float) else (other, 1)
        if denominator >> 32:
            raise ValueError(f"{other} is no short binary fraction, so it needs `times`")
        return Fixed(self.engine, self.secret * factor, self.bits + denominator.bit_length() - 1)

    __rmul__ = __mul__

    def times(self, factors: float | Floats, significant_bits: int) -> "Fixed":
        """Multiply by a positive public factor, or one for each row, rounded to so many significant bits."""
        integers, shifts = mantissas(factors, significant_bits)
        return (self * integers).ldexp(-shifts)

    async def __matmul__(self, other: "Fixed") -> "Fixed":
        return Fixed(self.engine, await self.engine.matmul(self.masked, other.masked), self.scale + other.scale)

    async def matmul_public(self, matrix: Floats, bits: int) -> "Fixed":
        """Multiply by a public matrix, rounded to so many fraction bits."""
        return Fixed(self.engine, await self.engine.matmul_public(self.secret, to_ring(matrix, bits)), self.bits + bits)

    async def gram(self) -> "Fixed":
        return Fixed(self.engine, await self.engine.gram(self.masked), 2 * self.scale)

    async def mask(self) -> "Fixed":
        return Fixed(self.engine, await self.engine.mask(self.secret), self.bits)

    async def truncate(self, to: int) -> "Fixed":
        """Round to so many fraction bits."""
        return Fixed(self.engine, await self.engine.truncate(self.secret, self.bits - to), to)

    async def rescale(self, to: int) -> "Fixed":
        """Truncate and mask, so that a product can be a factor again."""
        return await (await self.truncate(to)).mask()

    async def is_negative(self, range_bits: int | None = None) -> "Fixed":
        """1 where x < 0, else 0. Knowing that |x| < 2^range_bits saves bytes."""
        bits = 63 if range_bits is None else self.scale + range_bits
        return Fixed(self.engine, await self.engine.is_negative(self.secret, bits))

    async def times_bit(self, bit: Ring) -> "Fixed":
        return Fixed(self.engine, await self.engine.times_bit(self.masked, bit), self.bits)

    async def truncate_relu(
        self, to: int, range_bits: int, exact_bits: int, flip: "Fixed | None" = None
    ) -> tuple["Fixed", "Fixed"]:
        """`Engine.truncate_relu` for |x| < 2^range_bits. Within 2^-exact_bits of zero, x may count as positive."""
        bits = self.scale
        whole, kept = await self.engine.truncate_relu(
            self.secret, bits - to, bits + range_bits, max(0, bits - exact_bits), None if flip is None else flip.masked
        )
        return Fixed(self.engine, whole, to), Fixed(self.engine, kept, to)

    async def open(self, entry: Disclosure) -> Floats:
        return from_ring(await self.engine.open(self.secret, entry), self.scale)

    def _aligned(self, combine: Callable[[Shared, Shared], Shared], other: "Fixed | float | Floats") -> "Fixed":
        """Combine at the finer of the two scales. A public number is rounded to the secret's."""
        if not isinstance(other, Fixed):
            other = Fixed(self.engine, self.engine.constant(to_ring(np.atleast_1d(other), self.scale)), self.bits)
        bits = max(self.scale, other.scale)
        return Fixed(self.engine, combine(self.extended(bits).secret, other.extended(bits).secret), bits)


def join(values: Sequence[Fixed], axis: int = 0) -> Fixed:
    """Concatenate at the finest of the scales."""
    bits = max(value.scale for value in values)
    return Fixed(values[0].engine, concatenate([value.extended(bits).secret for value in values], axis), bits)


async def in_one_round(operation: Callable[[Fixed, int], Awaitable[Fixed]], *jobs: tuple[Fixed, int]) -> list[Fixed]:
    """`Fixed.truncate` or `Fixed.rescale` several matrices of equal width, each to its own fraction bits."""
    shifts = np.concatenate([np.full((value.shape[0], 1), value.bits - to) for value, to in jobs])
    done = await operation(Fixed(jobs[0][0].engine, concatenate([value.secret for value, _ in jobs]), shifts), 0)
    edges = itertools.pairwise(itertools.accumulate((value.shape[0] for value, _ in jobs), initial=0))
    return [Fixed(done.engine, done.secret[start:stop], to) for (start, stop), (_, to) in zip(edges, jobs, strict=True)]


def mantissas(factors: float | Floats, bits: int) -> tuple[Ring, Indices]:
    """Write positive factors as integers / 2^shifts, each a column, with integers of at most 2^bits."""
    fractions, exponents = np.frexp(np.reshape(factors, (-1, 1)))
    return to_ring(fractions, bits), bits - exponents.astype(np.int64)
