"""A table's cells as 64-bit codes, from which a party makes its digests and sketches."""

import hashlib

import numpy as np

from ppsvm_common.arrays import Ring
from ppsvm_common.spelling import MISSING, level_key
from ppsvm_common.tables import Table

MISSING_CODE = np.uint64(0x7FF8 << 48)  # These are the bits of a NaN, so no number has them.


def cell_codes(table: Table, name: str) -> Ring:
    """Return a code for each cell that depends only on its meaning: 1.0 is 1, and a missing cell is MISSING_CODE."""
    column = table.column(name)
    values = column.parsed.values
    numbers = (values + 0.0).view(np.uint64)  # Adding zero turns -0 into 0.
    if column.parsed.words is None:
        return np.where(np.isnan(values), MISSING_CODE, numbers)
    codes, distinct = column.distinct
    cells = distinct.to_pylist()
    hashed = b"".join(hashlib.blake2s(level_key(cell).encode(), digest_size=8).digest() for cell in cells)
    words = np.where([cell in MISSING for cell in cells], MISSING_CODE, np.frombuffer(hashed, np.uint64))
    # Numbers keep their codes among words, so that one stray word changes only one code.
    return np.where(np.isnan(values), words[codes], numbers)
