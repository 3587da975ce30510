"""1-out-of-s oblivious transfer.

Source: Chou and Orlandi 2015, "The simplest protocol for oblivious transfer", on libsodium's Ed25519 group.
Inputs: the sender, s messages; the receiver, a choice c.
The receiver learns: message c. The key of any other would take a Diffie-Hellman secret to work out.
The sender learns: nothing. The request c S + x B is a uniform point, whatever c is.
"""

import hashlib
import secrets
from collections.abc import Iterable

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from nacl import bindings as sodium

_NONCE = bytes(12)  # Each key encrypts one message.


class Sender:
    """The sender of one transfer. It begins by sending `point`, which is S = y B."""

    def __init__(self) -> None:
        self._secret = _random_scalar()
        self.point = sodium.crypto_scalarmult_ed25519_base_noclamp(self._secret)

    def answer(self, request: bytes, messages: Iterable[bytes]) -> list[bytes]:
        """Encrypt message j under y (R - j S), which for j = c is the x S that the receiver knows."""
        step = sodium.crypto_scalarmult_ed25519_noclamp(self._secret, self.point)
        shared = sodium.crypto_scalarmult_ed25519_noclamp(self._secret, request)
        ciphertexts = []
        for message in messages:
            ciphertexts.append(_cipher(self.point, request, shared).encrypt(_NONCE, message, None))
            shared = sodium.crypto_core_ed25519_sub(shared, step)
        return ciphertexts


class Receiver:
    """The receiver of one transfer. It replies to the sender's point with `request`, which is R = c S + x B."""

    def __init__(self, point: bytes, choice: int) -> None:
        secret = _random_scalar()
        self.request = sodium.crypto_scalarmult_ed25519_base_noclamp(secret)
        for _ in range(choice):
            self.request = sodium.crypto_core_ed25519_add(self.request, point)
        self._cipher = _cipher(point, self.request, sodium.crypto_scalarmult_ed25519_noclamp(secret, point))

    def open(self, ciphertext: bytes) -> bytes:
        """Raises `InvalidTag` for any message but the chosen one."""
        return self._cipher.decrypt(_NONCE, ciphertext, None)


def _random_scalar() -> bytes:
    return sodium.crypto_core_ed25519_scalar_reduce(secrets.token_bytes(64))


def _cipher(point: bytes, request: bytes, shared: bytes) -> AESGCM:
    return AESGCM(hashlib.sha256(point + request + shared).digest())
