"""Faults of the party's own disk, in words that may leave it."""

import contextlib
from collections.abc import Iterator

from ppsvm_common.errors import MachineFault


@contextlib.contextmanager
def trying_to(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MachineFault(f"cannot {action}: {error.strerror}.", public=True) from None
