"""Secret arrays, and the linear operations that need no message. Callers keep track of fraction bits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar, cast, overload

import numpy as np

from ppsvm_common.arrays import Ring, Shape

_Secret = TypeVar("_Secret", bound="Shared")


@dataclass(frozen=True)
class Shared:
    """One role's term of a secret array x, which is the sum of all roles' terms."""

    share: Ring
    # Whether the parties' terms alone sum to x, so that the coordinator's is zero. Alike at every role.
    among_parties: bool

    @property
    def shape(self) -> Shape:
        return self.share.shape

    def apply(self, linear: Callable[[Ring], Ring]) -> Self:
        """Any public linear map, such as a reshape, a sum along an axis or a product with a public matrix."""
        return cast(Self, _combine(linear, self))

    def total(self) -> Self:
        """The sum of all elements, with every axis kept."""
        return self.apply(lambda array: array.sum(keepdims=True))

    def __getitem__(self, index: Any) -> Self:
        return self.apply(lambda array: array[index])

    def __mul__(self, factor: int | Ring) -> Self:
        """The product with a public integer, or with public ring elements."""
        elements = np.uint64(factor % 2**64) if isinstance(factor, int) else factor
        return self.apply(lambda array: array * elements)

    def __neg__(self) -> Self:
        return self.apply(np.negative)

    def __add__(self, other: "Shared") -> "Shared":
        return _combine(np.add, self, other)

    def __sub__(self, other: "Shared") -> "Shared":
        return _combine(np.subtract, self, other)


@dataclass(frozen=True)
class Masked(Shared):
    """A secret that has been masked once, and can now be a factor in any number of products.

    Beside the parties' terms, every party knows one uniform mask G, and the coordinator knows x + G.
    """

    side: Ring  # G at a party, x + G at the coordinator.

    @classmethod
    def zeros(cls, shape: Shape) -> Self:
        """Public zeros, to be filled tile by tile."""
        return cls(np.zeros(shape, np.uint64), True, np.zeros(shape, np.uint64))

    @property
    def shared(self) -> Shared:
        """The same secret without its mask, which makes linear operations half as dear."""
        return Shared(self.share, True)

    def __setitem__(self, index: Any, tile: "Masked") -> None:
        """Fill a part of `zeros`, once. Where a role's term stays zero, it takes no memory."""
        self.side[index] = tile.side
        if tile.share.any():
            self.share[index] = tile.share

    @overload
    def __add__(self, other: "Masked") -> "Masked": ...
    @overload
    def __add__(self, other: Shared) -> Shared: ...
    def __add__(self, other: Shared) -> Shared:
        return super().__add__(other)

    @overload
    def __sub__(self, other: "Masked") -> "Masked": ...
    @overload
    def __sub__(self, other: Shared) -> Shared: ...
    def __sub__(self, other: Shared) -> Shared:
        return super().__sub__(other)


def concatenate(secrets: Sequence[_Secret], axis: int = 0) -> _Secret:
    return cast(_Secret, _combine(lambda *arrays: np.concatenate(arrays, axis), *secrets))


def _combine(linear: Callable[..., Ring], *secrets: Shared) -> Shared:
    share = linear(*(secret.share for secret in secrets))
    sides = [secret.side for secret in secrets if isinstance(secret, Masked)]
    if len(sides) == len(secrets):
        return Masked(share, True, linear(*sides))
    return Shared(share, all(secret.among_parties for secret in secrets))
