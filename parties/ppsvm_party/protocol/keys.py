"""The parties agree a key for one job, through a coordinator that must not learn it."""

import hashlib
import secrets
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from ppsvm_common.errors import BadInput
from ppsvm_common.net.channel import Channel
from ppsvm_common.net.key_round import public_prg, receive_key_round, transcript_of
from ppsvm_common.net.prg import KEY_BYTES, Prg
from ppsvm_common.study.config import Membership
from ppsvm_common.study.identity import verify_signature
from ppsvm_protos import party_pb2 as wire


class Relay:
    """End-to-end encryption with each other party. Each direction has its own key and its own sequence."""

    def __init__(self, index: int, own: X25519PrivateKey, public_keys: list[bytes], transcript: bytes) -> None:
        self._index = index
        self._ciphers: dict[tuple[int, int], AESGCM] = {}
        self.pair_prgs: dict[int, Prg] = {}  # For the masks of secure sums.
        for other, public_key in enumerate(public_keys):
            if other != index:
                secret = own.exchange(X25519PublicKey.from_public_bytes(public_key))
                self.pair_prgs[other] = Prg(_derive(secret, transcript, "pair"))
                for way in (index, other), (other, index):
                    self._ciphers[way] = AESGCM(_derive(secret, transcript, f"relay/{way[0]}/{way[1]}"))
        self._sequences = dict.fromkeys(self._ciphers, 0)

    def encrypt(self, recipient: int, text: bytes) -> wire.Relayed:
        sequence, cipher = self._next(self._index, recipient)
        ciphertext = cipher.encrypt(sequence.to_bytes(12), text, None)
        return wire.Relayed(sender=self._index, recipient=recipient, sequence=sequence, ciphertext=ciphertext)

    def decrypt(self, sender: int, message: wire.Relayed) -> bytes:
        sequence, cipher = self._next(sender, self._index)
        try:
            if (message.sender, message.recipient, message.sequence) != (sender, self._index, sequence):
                raise InvalidTag
            return cipher.decrypt(sequence.to_bytes(12), message.ciphertext, None)
        except InvalidTag:
            cause = "a message from another party was altered, replayed or misdirected on its way."
            raise BadInput(cause, public=True) from None

    def _next(self, sender: int, recipient: int) -> tuple[int, AESGCM]:
        self._sequences[sender, recipient] += 1
        return self._sequences[sender, recipient], self._ciphers[sender, recipient]


class JobKeys(NamedTuple):
    group: Prg  # Known to every party, never to the coordinator.
    dealer: Prg  # Known to this party and the coordinator.
    pairs: dict[int, Prg]  # Each known to this party and one other.
    public: Prg  # Known to every member, and chosen by none.


async def agree_keys(channel: Channel, membership: Membership, index: int, job_text: bytes) -> JobKeys:
    """Agree the parties' group key, and receive the dealer's seed.

    Source: signed ephemeral Diffie-Hellman; then each party sends all the others a random part of the key.
    A party learns: the group key, and that every other party signed the very same job.
    The coordinator learns: public keys and ciphertexts. It deals masks, so with the group key it would see all.
    """
    parties = membership.study.parties
    own = X25519PrivateKey.generate()
    own_public = own.public_key().public_bytes_raw()
    context = b"ppsvm job key\0" + hashlib.sha256(job_text).digest()
    signed = wire.SignedKey(public_key=own_public, signature=membership.identity.sign(context + own_public))
    await channel.send_bytes("keys/own", wire.KeyRound(keys=[signed]).SerializeToString())

    keys = (await receive_key_round(channel, "keys/all")).keys
    if len(keys) != len(parties) or keys[index].public_key != own_public:
        raise channel.violation("a list of keys that does not fit the study")
    for party, key in zip(parties, keys, strict=True):
        verify_signature(party.name, party.certificate, key.signature, context + key.public_key)
    public_keys = [key.public_key for key in keys]
    transcript = transcript_of(job_text, public_keys)

    try:
        relay = Relay(index, own, public_keys, transcript)
    except ValueError:
        raise BadInput("another party signed a key that is not a usable X25519 key.", public=True) from None
    others = [other for other in range(len(parties)) if other != index]
    parts = {index: secrets.token_bytes(KEY_BYTES)}
    encrypted = wire.KeyRound(relayed=[relay.encrypt(other, parts[index]) for other in others])
    await channel.send_bytes("keys/encrypted", encrypted.SerializeToString())
    relayed = (await receive_key_round(channel, "keys/relayed")).relayed
    if len(relayed) != len(others):
        raise channel.violation("too few or too many relayed messages")
    parts |= {other: relay.decrypt(other, message) for other, message in zip(others, relayed, strict=True)}
    group_key = _derive(b"".join(parts[party] for party in sorted(parts)), transcript, "group")
    dealer = Prg(await channel.receive_bytes("keys/dealt", KEY_BYTES))
    return JobKeys(Prg(group_key), dealer, relay.pair_prgs, public_prg(transcript))


def _derive(secret: bytes, transcript: bytes, purpose: str) -> bytes:
    return HKDF(hashes.SHA256(), KEY_BYTES, transcript, purpose.encode()).derive(secret)
