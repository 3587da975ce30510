"""The one place that tunes Python's garbage collector."""

import atexit
import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def lasting_objects() -> Iterator[None]:
    """Stop the collector during the block, and exempt all that exists at its end from later searches.

    Imports and numba make very many objects that last, and each search of them delays a command or a job.
    """
    atexit.register(gc.freeze)  # The interpreter would search once more as it exits.
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
