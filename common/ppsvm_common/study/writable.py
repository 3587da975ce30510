"""Finding out, before any work is paid for, that its result can be written."""

import os
import tempfile
from pathlib import Path

from ppsvm_common.errors import MachineFault

_TRIAL_BYTES = 1 << 20  # A usual model is smaller.


def check_writable(folder: Path, what: object) -> None:
    """Try a write in the folder or, if that is yet to be made, in the nearest one above it. Nothing is left there."""
    nearest = next(each for each in (folder, *folder.absolute().parents) if os.path.lexists(each))
    try:
        with tempfile.TemporaryFile(dir=nearest) as trial:
            trial.write(bytes(_TRIAL_BYTES))
    except OSError as error:
        raise MachineFault(f"cannot write {what}: {error.strerror}.", "Nothing was spent.") from None
