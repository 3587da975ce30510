"""Names for the array types, and the decorator for compiled loops."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.int64]
Ring = NDArray[np.uint64]  # Elements of Z_2^64: numpy's unsigned arithmetic wraps.
Shape = tuple[int, ...]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(**options: Any) -> Callable[[_Function], _Function]:
    """Compile a loop with numba. The machine code is cached on disk, and runs without the GIL."""
    import numba  # It is slow to import, and most users of this module need only the types.

    def compile_(function: _Function) -> _Function:
        loop = numba.njit(nogil=True, **options)(function)
        with suppress(Exception):  # With no cache, as where no folder can be written, each process compiles.
            from ppsvm_common.code_cache import CodeCache

            loop._cache = CodeCache(function)
        return cast(_Function, loop)

    return compile_
