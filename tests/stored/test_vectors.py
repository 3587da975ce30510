"""What members of different releases must derive alike. The fixed values, but for the masks', are those of 2a576af.

Where it is short, each is also worked out here from the primitives.
"""

import hashlib
import hmac
import struct

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from ppsvm_common.net.key_round import public_prg, transcript_of
from ppsvm_common.net.prg import Prg
from ppsvm_common.study.config import StudyConfig
from ppsvm_party.config import PartyConfig
from ppsvm_party.protocol.keys import Relay, _derive
from ppsvm_party.protocol.summarize import _item
from ppsvm_party.pseudonyms import digest_ids, pseudonymise
from ppsvm_party.site import OwnTable
from tests.stored.files import V1

KEY = bytes(range(32))
TRANSCRIPT = bytes.fromhex("0d485c692183fb5952495b22a420b76aba00d14a96915085299dabf88abe20af")
OWN = [X25519PrivateKey.from_private_bytes(bytes([party]) * 32) for party in (1, 2)]
PUBLIC = [key.public_key().public_bytes_raw() for key in OWN]


def sha256(data):
    return hashlib.sha256(data).digest()


def expand(key, label):
    """The first block of HKDF-Expand, RFC 5869."""
    return hmac.digest(key, label.encode() + b"\1", "sha256")


def hkdf(secret, salt, label):
    return expand(hmac.digest(salt, secret, "sha256"), label)


def aes(key, blocks):
    return Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(blocks)


def stream(key, name, words, nonce=0):
    """GCM's counter starts at 2 (NIST SP 800-38D)."""
    counters = b"".join(nonce.to_bytes(12) + (2 + block).to_bytes(4) for block in range(words))
    return np.frombuffer(aes(expand(key, f"stream/{name}"), counters), "<u8")[:words]


def test_a_stream_of_masks():
    masks = Prg(KEY)
    first = masks.draw("sum/0", (3,))
    assert first.tobytes().hex() == "1ed3ea74216dc5feac01667e3d08c8d2e930ab4357ef1119"
    # From the middle of a block, and past one buffer.
    np.testing.assert_array_equal([*first, *masks.draw("sum/0", (2, 10_000)).flat], stream(KEY, "sum/0", 20_003))


def test_a_long_stream_goes_on_under_the_next_nonce(monkeypatch):
    monkeypatch.setattr("ppsvm_common.net.prg.NONCE_BYTES", 64)
    masks, expected = Prg(KEY), np.concatenate([stream(KEY, "long", 8, nonce) for nonce in range(4)])
    np.testing.assert_array_equal(np.concatenate([masks.draw("long", (size,)) for size in (3, 5, 0, 20, 4)]), expected)


@pytest.mark.parametrize(("holder", "following"), [(0, 1), (1, 2), (2, 0)])
def test_shares_of_zero(holder, following):
    expected = stream(KEY, f"sum/{holder}", 4) - stream(KEY, f"sum/{following}", 4)
    np.testing.assert_array_equal(Prg(KEY).share_of_zero("sum", (4,), holder, 3), expected)


@pytest.mark.parametrize(
    ("purpose", "fixed"),
    [
        ("ids", "1259b1581fe9abb0fc7cd35a429abe92be70301cf80872031082109d81857ab8"),
        ("levels", "f49ae9e7c7a1d8dab768b373d1dd79562f6cddda3bf2f35bd3d68acf685949e8"),
        ("gram/zero", "3ca1cd14d1141dcbd64f90093bfe185d2e8abf739f86343e2bd188b30604c413"),
    ],
)
def test_subkeys(purpose, fixed):
    assert Prg(KEY).subkey(purpose) == expand(KEY, f"key/{purpose}") == bytes.fromhex(fixed)


def test_the_transcript_and_the_public_key_from_it():
    assert transcript_of(b"job", PUBLIC) == sha256(sha256(b"job") + b"".join(PUBLIC)) == TRANSCRIPT
    fixed = bytes.fromhex("06d7d8db5bd71bbc3565c45e5deb37fb904e6cc72a3e2c840e6f80645b672909")
    assert public_prg(TRANSCRIPT).key == sha256(b"ppsvm public\0" + TRANSCRIPT) == fixed


def test_the_relay_between_two_parties():
    sealed = Relay(0, OWN[0], PUBLIC, TRANSCRIPT).encrypt(1, b"part")
    cipher = AESGCM(hkdf(OWN[1].exchange(OWN[0].public_key()), TRANSCRIPT, "relay/0/1"))
    fixed = bytes.fromhex("49a7b506d9a585ada7da4cc4a6d42cb0e0839e3c")
    assert sealed.ciphertext == cipher.encrypt((1).to_bytes(12), b"part", None) == fixed
    assert Relay(1, OWN[1], PUBLIC, TRANSCRIPT).decrypt(0, sealed) == b"part"


def test_the_group_key():
    fixed = bytes.fromhex("192594e288ad2994a128bc009441753248c89d104bf4ae56146150e4ca0309e8")
    assert _derive(KEY, TRANSCRIPT, "group") == hkdf(KEY, TRANSCRIPT, "group") == fixed


def test_pseudonyms_of_ids():
    ids = ["p1", "süd"]
    hashed = b"".join(hashlib.blake2s(text.encode(), digest_size=16).digest() for text in ids)
    assert digest_ids(ids).tobytes() == hashed
    fixed = bytes.fromhex("47f70b8e28538dfcca9780912ad2be0b21e19bc77444a1517a93ce4580234c77")
    assert pseudonymise(digest_ids(ids), KEY).tobytes() == aes(KEY, hashed) == fixed


def test_the_keyed_hash_of_a_level():
    words = struct.unpack("<2I", hashlib.blake2b("2/süd".encode(), key=KEY, digest_size=8).digest())
    assert _item(KEY, 2, "süd") == (2, *words) == (2, 1245431569, 3579297002)


def test_the_ledgers_digest_of_a_table(tmp_path):
    """If this changed, every owner would have to approve the next exact job."""
    (tmp_path / "table.csv").write_text("id,ward,age\np1,east,1.5\np2,süd,007\np3,west,2\n", encoding="utf-8")
    table = OwnTable.open(
        tmp_path / "table.csv", StudyConfig.read_toml(V1 / "horizontal/north/study.toml"), PartyConfig()
    )
    cells = struct.pack("<2q", 3, 3) + b"0071.5" + struct.pack("<2q", 4, 4) + "südeast".encode()
    expected = sha256(b"(['age', 'ward'], ['text', 'text'], 2)" + cells)
    assert table.digest(("age", "ward"), np.array([True, True, False])) == expected
