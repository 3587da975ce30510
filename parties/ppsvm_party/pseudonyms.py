"""Ids and cells as fixed-width codes, from which a party makes its pseudonyms and its ledger's digests."""

import hashlib
import re
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from ppsvm_common.arrays import Flags, Indices, Ring
from ppsvm_common.spelling import MISSING, MISSING_AMONG_NUMBERS, level_key
from ppsvm_common.tables import Table
from ppsvm_common.tables.arrow import from_numpy, to_numpy, whole

_PLAIN_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")


def digest_ids(ids: Iterable[str]) -> Ring:
    """Hash each id to 128 bits. These digests are not keyed, so they never leave the party."""
    hashed = np.fromiter((hashlib.blake2s(text.encode(), digest_size=16).digest() for text in ids), "S16")
    return hashed.view(np.uint64).reshape(-1, 2)


def pseudonymise(digests: Ring, key: bytes) -> Ring:
    """Apply AES as a keyed permutation to each id's digest, which is one block."""
    enciphered = Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(digests.tobytes())
    return np.frombuffer(enciphered, np.uint64).reshape(-1, 2)


def digest_cells(table: Table, names: Sequence[str], picked: Flags) -> bytes:
    """Hash these rows of these columns, whatever the rows' order. It is not keyed, so it never leaves the party.

    Cells count as they are spelled, since 007 and 7 are one number but may be two categories.
    """
    columns = [table.column(name).stored for name in names]
    kinds = ["bits" if pa.types.is_integer(cells.type) else "text" for cells in columns]
    digest = hashlib.sha256(ascii((list(names), kinds, int(picked.sum()))).encode())
    if not columns:
        return digest.digest()
    places = list(map(str, range(len(columns))))
    in_order = pc.sort_indices(pa.Table.from_arrays(columns, places), [(place, "ascending") for place in places])
    order = to_numpy(in_order, np.int64)
    rows = from_numpy(order[picked[order]])
    for cells, kind in zip(columns, kinds, strict=True):
        taken = whole(cells.take(rows))
        if kind == "bits":
            digest.update(to_numpy(taken, np.uint64).tobytes())
        else:
            lengths = to_numpy(pc.binary_length(taken), np.int64)
            digest.update(lengths.tobytes())
            digest.update(memoryview(taken.buffers()[2] or b"")[: lengths.sum()])
    return digest.digest()


MISSING_CODE = np.uint64(0x7FF8 << 48)  # These are the bits of a NaN, so no number has them.


def group_numbers(table: Table, name: str, rows: Indices, positions: Indices, seed: int) -> Indices:
    """Give rows with equal cells one random-looking number, alike at every party.

    A row with no cell goes by its position. Whoever guesses a cell can work out its number, so none ever leaves.
    Each cell is read alone: if others bore on its meaning, one row could move many between folds.
    """
    codes, distinct = table.column(name).distinct
    cells = distinct.to_pylist()
    keys = [repr(float(cell) + 0.0) if _PLAIN_NUMBER.fullmatch(cell) else cell for cell in cells]
    blocks, missing = (
        digest_ids(keys)[codes[rows]],
        np.array([cell in MISSING_AMONG_NUMBERS for cell in cells])[codes[rows]],
    )
    blocks[missing] = positions[missing, None]
    return (pseudonymise(blocks, hashlib.sha256(f"folds {seed}".encode()).digest())[:, 0] >> 24).astype(np.int64)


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
