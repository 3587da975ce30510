"""The temporary folder in which a simulation keeps its copies of a table."""

import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ppsvm_common.leftovers import held, sweep

_PREFIX, _NAME_BYTES = "ppsvm-simulation-", 8


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield a folder that only this user can open, and remove it afterwards. First remove any that a kill left."""
    parent = Path(tempfile.gettempdir())
    sweep(parent.glob(_PREFIX + "[0-9a-f]" * 2 * _NAME_BYTES), folders=True)
    folder = parent / f"{_PREFIX}{secrets.token_hex(_NAME_BYTES)}"
    with held(folder, 0o700, folder=True):
        yield folder
