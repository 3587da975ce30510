"""The gRPC settings that both ends agree on."""

import math
import os
import re

import grpc

from ppsvm_common.errors import BadInput
from ppsvm_common.study.config import Membership, Party
from ppsvm_common.study.identity import TLS_NAME

SERVICE = "ppsvm.v1.Party"

_PINGS_PER_SILENCE = 5
_LEAST_SILENCE_SECONDS = 0.5
# A server hangs up on a client that pings more often than this, whatever silence either has been set to.
LEAST_PING_MS = round(1000 * _LEAST_SILENCE_SECONDS / _PINGS_PER_SILENCE / 2)


def seconds_from_environment(name: str, default: float, *, least: float) -> float:
    try:
        seconds = float(os.environ.get(name) or default)
    except ValueError:
        seconds = math.nan
    if not least <= seconds <= 3600:
        raise BadInput(f"{name} must be a number of seconds from {least:g} to 3600.", public=True)
    return seconds


def silence_seconds() -> float:
    """How long a ping may go unanswered before its member is taken for lost."""
    return seconds_from_environment("PPSVM_SILENCE_SECONDS", 10, least=_LEAST_SILENCE_SECONDS)


def keepalive() -> list[tuple[str, int]]:
    """gRPC answers pings from its own threads, so a member that is busy computing is not taken for lost."""
    silence = round(1000 * silence_seconds())
    return [
        ("grpc.keepalive_time_ms", silence // _PINGS_PER_SILENCE),
        ("grpc.keepalive_timeout_ms", silence),
        ("grpc.http2.ping_timeout_ms", silence),
        ("grpc.http2.max_pings_without_data", 0),
    ]


def is_loopback(address: str) -> bool:
    return re.fullmatch(r"(localhost|\[::1\]|127(\.[0-9]+){3}):[0-9]+", address) is not None


def dial(membership: Membership, party: Party) -> grpc.aio.Channel:
    """Open a mutual-TLS channel whose only trusted root is that party's pinned certificate."""
    own = membership.identity.pem(), membership.me.certificate.encode()
    credentials = grpc.ssl_channel_credentials(party.certificate.encode(), *own)
    options: list[tuple[str, int | str]] = [
        *keepalive(),
        ("grpc.default_authority", TLS_NAME),
        ("grpc.enable_http_proxy", int(not is_loopback(party.address))),
        # A fresh connection, not one that an earlier job left waiting to retry.
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.enable_retries", 0),
    ]
    # The explicit scheme keeps a host named "unix" a host.
    return grpc.aio.secure_channel(f"dns:///{party.address}", credentials, options)
