"""Why a party cannot be reached, as a cause and a remedy."""

import asyncio
import contextlib
import re
from collections.abc import Callable, Sequence

from ppsvm_common.net.transport import host_and_port, local_socket, retry_seconds
from ppsvm_common.study.config import Membership, Party

Why = tuple[str, str]
_ANSWER_SECONDS = 2


async def dialled_in(membership: Membership, parties: Sequence[Party], patience: float = 0) -> set[str] | None:
    """Ask the coordinator's daemon who is there, and wait a while for these parties. None if it does not answer."""
    wanted, there = {party.name for party in parties if not party.address}, None
    if not wanted:
        return set()
    with contextlib.suppress(OSError, asyncio.IncompleteReadError):
        reader, writer = await asyncio.open_unix_connection(f"\0{local_socket(membership.folder)}")
        with contextlib.closing(writer):
            async with asyncio.timeout(_ANSWER_SECONDS):
                there = set((await reader.readuntil()).decode().split())
            async with asyncio.timeout(patience):
                while not wanted <= there:
                    there = set((await reader.readuntil()).decode().split())
    return there


async def await_dialling_in(
    membership: Membership, parties: Sequence[Party], say: Callable[[str], None]
) -> set[str] | None:
    """As `dialled_in`. A party dials again within seconds of a restart of a proxy, or of the coordinator's daemon."""
    there = await dialled_in(membership, parties)
    if there is not None and (absent := [each.name for each in parties if not each.address and each.name not in there]):
        say(f"Waiting up to {retry_seconds():g} s for {', '.join(absent)} to dial in.")
        there = await dialled_in(membership, parties, retry_seconds())
    return there


async def why_not_dialled_in(membership: Membership, party: Party) -> Why | None:
    there = await dialled_in(membership, [party])
    if there is None:
        return (
            "it dials out, and the coordinator's daemon does not answer.",
            'Run "ppsvm study serve" at the coordinator.',
        )
    if party.name not in there:
        return "its daemon is down, or has not dialled in.", 'Its operator sees why with "ppsvm party health".'
    return None


def why_not_reached(party: Party, details: str) -> Why:
    """gRPC reports every failure to connect as UNAVAILABLE, so only its text tells them apart."""
    details = details.lower()
    if "certificate_verify_failed" in details or "peer name" in details:
        return "it showed a certificate that is not the pinned one.", "Check the addresses and pins in study.toml."
    if answer := re.search(r"http proxy returned response code (\d+)", details):
        return f"the proxy answered {answer[1]}.", "Have it allow that host and port, or add the host to no_proxy."
    if "connection refused" in details:
        port = re.search(r"ipv[46]:\S*:(\d+): ", details)
        if party.address and port and int(port[1]) != host_and_port(party.address)[1]:  # gRPC dialled a proxy.
            return "the proxy that https_proxy names is down.", "Check it, or add the host to no_proxy."
        return "nothing listens there.", 'Ask it to run "ppsvm party serve".'
    if any(sign in details for sign in ("closed", "reset", "broken pipe", "alert")):
        relay = "A relay, or the proxy that https_proxy names, may not reach its daemon."
        return "the other end hung up.", f"{relay} Or its study.toml may pin another certificate for the coordinator."
    return "no answer.", "Check the address, its daemon and any firewall."
