"""The public part of a job's key agreement, and the public randomness that derives from it."""

import hashlib
from collections.abc import Sequence

from google.protobuf.message import DecodeError

from ppsvm_common.net.channel import Channel
from ppsvm_common.net.prg import Prg
from ppsvm_protos import party_pb2 as wire


def transcript_of(job_text: bytes, public_keys: Sequence[bytes]) -> bytes:
    return hashlib.sha256(hashlib.sha256(job_text).digest() + b"".join(public_keys)).digest()


def public_prg(transcript: bytes) -> Prg:
    """Each member derives this for itself, so the coordinator cannot choose the sketching matrix, nor send two."""
    return Prg(hashlib.sha256(b"ppsvm public\0" + transcript).digest())


async def receive_key_round(channel: Channel, tag: str) -> wire.KeyRound:
    try:
        return wire.KeyRound.FromString(await channel.receive_bytes(tag, range(1 << 16)))
    except DecodeError:
        raise channel.violation(f'a "{tag}" that cannot be decoded') from None
