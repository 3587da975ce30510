"""The addresses, times and gRPC settings that both ends agree on."""

import hashlib
import math
import os
import re
from pathlib import Path
from typing import NamedTuple

import grpc

from ppsvm_common.errors import BadInput
from ppsvm_common.study.config import Member, Membership
from ppsvm_common.study.identity import TLS_NAME

SERVICE = "ppsvm.v1.Party"
_BEATS_PER_SILENCE = 15

_LEAST_SILENCE_SECONDS = 0.5
# A server hangs up on a client that pings more often than this, whatever silence either has been set to.
LEAST_PING_MS = round(1000 * _LEAST_SILENCE_SECONDS / _BEATS_PER_SILENCE / 2)
# A ping among a job's data waits behind all of it, for minutes on a slow link. So it is only the last resort.
_SILENCES_BEHIND_DATA = 40

Options = list[tuple[str, int | str]]


def _seconds(name: str, default: float, *, least: float) -> float:
    try:
        seconds = float(os.environ.get(name) or default)
    except ValueError:
        seconds = math.nan
    if not least <= seconds <= 3600:
        raise BadInput(f"{name} must be a number of seconds from {least:g} to 3600.", public=True)
    return seconds


def silence_seconds() -> float:
    """How long a member may give no sign of life before it is taken for lost."""
    return _seconds("PPSVM_SILENCE_SECONDS", 15, least=_LEAST_SILENCE_SECONDS)


def retry_seconds() -> float:
    """How long the coordinator waits for a party that is lost, or has not dialled in yet. It outlasts a restart."""
    return _seconds("PPSVM_RETRY_SECONDS", 10, least=0)


def beat_seconds() -> float:
    """How often a member gives one. Never rarer than by default, since the other end may be less patient."""
    return min(1.0, silence_seconds() / _BEATS_PER_SILENCE)


def keepalive(*, carries_data: bool = True) -> Options:
    """gRPC answers pings from its own threads, so a member that is busy computing is not taken for lost."""
    silence = silence_seconds()
    every, patience = (silence, _SILENCES_BEHIND_DATA * silence) if carries_data else (beat_seconds(), silence)
    return [
        ("grpc.keepalive_time_ms", round(1000 * every)),
        ("grpc.keepalive_timeout_ms", round(1000 * patience)),
        ("grpc.http2.ping_timeout_ms", round(1000 * patience)),
        ("grpc.http2.max_pings_without_data", 0),
    ]


def is_loopback(address: str) -> bool:
    return re.fullmatch(r"(localhost|\[::1\]|127(\.[0-9]+){3}):[0-9]+", address) is not None


def host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def local_socket(folder: Path, party: str = "") -> str:
    """Name the socket of this folder's daemon or, at the coordinator's, the one that leads to a party.

    It is in Linux's abstract namespace: only this machine can reach it, and it ends with its process.
    """
    folder = folder.resolve()
    digest = hashlib.sha256(os.fsencode(folder) + b"\0%d" % folder.stat().st_ino).hexdigest()
    return f"ppsvm/{digest[:32]}/{party}"


class Dialling(NamedTuple):
    """The arguments of gRPC's `secure_channel`."""

    target: str
    credentials: grpc.ChannelCredentials
    options: Options


def dialling(membership: Membership, party: Member, *, carries_data: bool = True) -> Dialling:
    """Mutual TLS, whose only trusted root is that party's pinned certificate, whichever way leads to it."""
    own = membership.identity.pem(), membership.me.certificate.encode()
    address = None if party == membership.me else party.address
    local = local_socket(membership.folder, "" if party == membership.me else party.name)
    options: Options = [
        *keepalive(carries_data=carries_data),
        ("grpc.default_authority", TLS_NAME),
        ("grpc.enable_http_proxy", int(address is not None and not is_loopback(address))),
        ("grpc.min_reconnect_backoff_ms", round(1000 * silence_seconds())),  # Despite its name, the time to connect.
        # A fresh connection, not one that an earlier job left waiting to retry.
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.enable_retries", 0),
    ]
    # The explicit scheme keeps a host named "unix" a host.
    target = f"dns:///{address}" if address else f"unix-abstract:{local}"
    return Dialling(target, grpc.ssl_channel_credentials(party.certificate.encode(), *own), options)
