"""Ids and cells as fixed-width codes, from which a party makes its pseudonyms and its ledger's digests."""

import hashlib

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from ppsvm_common.arrays import Ring
from ppsvm_common.spelling import MISSING, level_key
from ppsvm_common.tables import Table


def digest_ids(ids: list[str]) -> Ring:
    """Hash each id to 128 bits. These digests are not keyed, so they never leave the party."""
    hashed = b"".join([hashlib.blake2s(text.encode(), digest_size=16).digest() for text in ids])
    return np.frombuffer(hashed, np.uint64).reshape(-1, 2)


def pseudonymise(digests: Ring, key: bytes) -> Ring:
    """Apply AES as a keyed permutation to each id's digest, which is one block."""
    enciphered = Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(digests.tobytes())
    return np.frombuffer(enciphered, np.uint64).reshape(-1, 2)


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
