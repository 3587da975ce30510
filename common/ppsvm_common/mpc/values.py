"""Secret arrays of integers, and the linear operations that need no message. `Fixed` gives them a scale."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, Self, TypeVar, cast, overload

import numpy as np

from ppsvm_common.arrays import Ring, Shape

_Secret = TypeVar("_Secret", bound="Shared")


@dataclass(frozen=True)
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
        return cast(Self, _combine(linear, self))

    def total(self) -> Self:
        """Sum all elements, and keep every axis."""
        return self.apply(lambda array: array.sum(keepdims=True))

    def __getitem__(self, index: Any) -> Self:
        return self.apply(lambda array: array[index])

    def __mul__(self, factor: int | Ring) -> Self:
        """Multiply by a public integer, or by public ring elements."""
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

    Beside the parties' shares, every party knows one uniform mask G, and the coordinator knows x + G.
    """

    masking: Ring  # The mask G at a party, and the masked value x + G at the coordinator.

    @classmethod
    def zeros(cls, shape: Shape) -> Self:
        """Public zeros, to be filled tile by tile."""
        return cls(np.zeros(shape, np.uint64), True, np.zeros(shape, np.uint64))

    @property
    def shared(self) -> Shared:
        """The same secret without its mask, which halves the work of a linear operation."""
        return Shared(self.share, True)

    def __setitem__(self, index: Any, tile: "Masked") -> None:
        """Fill a part of `zeros`, once. Where a role's share stays zero, it takes no memory."""
        self.masking[index] = tile.masking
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
    """Apply a linear map to the shares, and to the maskings if every secret has one."""
    share = linear(*[secret.share for secret in secrets])
    maskings = [secret.masking for secret in secrets if isinstance(secret, Masked)]
    if len(maskings) == len(secrets):
        return Masked(share, True, linear(*maskings))
    return Shared(share, all(secret.among_parties for secret in secrets))
