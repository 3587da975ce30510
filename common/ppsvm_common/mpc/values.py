"""Secret arrays of integers, and the linear operations that need no message. `Fixed` gives them a scale."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, Self, TypeVar, cast

import numpy as np

from ppsvm_common.arrays import Ring, Shape

_Secret = TypeVar("_Secret", bound="Shared")


@dataclass(slots=True)
class Shared:
    """One role's additive share of a secret array x, which is the sum of all roles' shares."""

    share: Ring
    # Whether the parties' shares alone sum to x, so that the coordinator's is zero. Alike at every role.
    among_parties: bool

    def __bool__(self) -> NoReturn:
        raise TypeError("a secret has no truth value; open it first")

    @property
    def shape(self) -> Shape:
        return self.share.shape

    def apply(self, linear: Callable[[Ring], Ring]) -> Self:
        """Apply a public linear map, such as a reshape, a sum along an axis or a product with a public matrix."""
        return type(self)(linear(self.share), self.among_parties)

    def __getitem__(self, index: Any) -> Self:
        return self.apply(lambda array: array[index])

    def __mul__(self, factor: int | Ring) -> Self:
        """Multiply by a public integer, or by public ring elements."""
        elements = np.uint64(factor % 2**64) if isinstance(factor, int) else factor
        return self.apply(lambda array: array * elements)

    def __neg__(self) -> Self:
        return self.apply(np.negative)

    def __add__(self, other: "Shared") -> "Shared":
        return Shared(self.share + other.share, self.among_parties and other.among_parties)

    def __sub__(self, other: "Shared") -> "Shared":
        return Shared(self.share - other.share, self.among_parties and other.among_parties)


@dataclass(slots=True)
class Masked(Shared):
    """A secret that has been masked once, and can now be a factor in any number of products.

    Beside the parties' shares, every party knows one uniform mask G, and the coordinator knows x + G.
    """

    masking: Ring  # The mask G at a party, and the masked value x + G at the coordinator.

    @classmethod
    def zeros(cls, shape: Shape) -> Self:
        """Public zeros, to be filled tile by tile."""
        return cls(np.zeros(shape, np.uint64), True, np.zeros(shape, np.uint64))

    def apply(self, linear: Callable[[Ring], Ring]) -> Self:
        return type(self)(linear(self.share), True, linear(self.masking))

    def __setitem__(self, index: Any, tile: "Masked") -> None:
        """Fill a part of `zeros`, once. Where a role's share stays zero, it takes no memory."""
        self.masking[index] = tile.masking
        if tile.share.any():
            self.share[index] = tile.share

    def __add__(self, other: Shared) -> Shared:
        if isinstance(other, Masked):
            return Masked(self.share + other.share, True, self.masking + other.masking)
        return Shared.__add__(self, other)

    def __sub__(self, other: Shared) -> Shared:
        if isinstance(other, Masked):
            return Masked(self.share - other.share, True, self.masking - other.masking)
        return Shared.__sub__(self, other)


def concatenate(secrets: Sequence[_Secret], axis: int = 0) -> _Secret:
    """Join secrets along an axis. The result is masked if they all are."""
    share = np.concatenate([secret.share for secret in secrets], axis)
    maskings = [secret.masking for secret in secrets if isinstance(secret, Masked)]
    if len(maskings) == len(secrets):
        return cast(_Secret, Masked(share, True, np.concatenate(maskings, axis)))
    return cast(_Secret, Shared(share, all(secret.among_parties for secret in secrets)))
