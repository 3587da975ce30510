"""From ids to keyed pseudonyms."""

import hashlib

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from ppsvm_common.arrays import Ring


def digest_ids(ids: list[str]) -> Ring:
    """Hash each id to 128 bits. These digests are not keyed, so they never leave the party."""
    hashed = b"".join([hashlib.blake2s(text.encode(), digest_size=16).digest() for text in ids])
    return np.frombuffer(hashed, np.uint64).reshape(-1, 2)


def pseudonymise(digests: Ring, key: bytes) -> Ring:
    """Apply AES as a keyed permutation to each id's digest, which is one block."""
    enciphered = Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(digests.tobytes())
    return np.frombuffer(enciphered, np.uint64).reshape(-1, 2)
