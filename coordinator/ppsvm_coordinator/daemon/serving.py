"""Run the coordinator's daemon on the study that is on disk, until it is told to stop."""

import contextlib
from collections.abc import Callable

from ppsvm_common.errors import PpsvmError
from ppsvm_common.net.supervision import Stopping, forbid_core_dumps, tell_supervisor
from ppsvm_common.net.transport import host_and_port, is_loopback
from ppsvm_common.study.config import STUDY_FILE, Membership, StudyConfig
from ppsvm_common.study.identity import KEY_FILE
from ppsvm_coordinator.daemon.answering import answering
from ppsvm_coordinator.daemon.hub import Hub


async def serve(
    membership: Membership, listen: str | None, report: Callable[[str], None], *, takes_calls: bool = True
) -> None:
    """Without `takes_calls`, it only answers queries."""
    membership.check_is_coordinator()
    membership.study.check_dates()
    forbid_core_dumps()
    folder, stopping, fault = membership.folder, Stopping(), ""
    async with contextlib.AsyncExitStack() as running:

        async def start() -> None:
            if takes_calls:
                address = _port_of(membership.study, listen)
                await running.enter_async_context(Hub(membership, report).open(address))
                report(f"{membership.me.name} ready{f' on {address}' if address else '; no party dials out'}")
            await running.enter_async_context(answering(membership, report))

        await start()
        tell_supervisor()
        served: StudyConfig | None = membership.study
        async for _ in stopping.changes([folder / STUDY_FILE, folder / KEY_FILE]):
            try:
                latest = Membership.load(folder)
                latest.check_is_coordinator()
                if latest.study != served:
                    await running.aclose()
                    membership, served = latest, None
                    await start()
                served, fault = latest.study, ""
            except PpsvmError as error:  # A broken file, or a port that is taken. No job can start meanwhile.
                stopping.try_again()
                if fault != (fault := str(error)):
                    report(f"error: {error}")


def _port_of(study: StudyConfig, listen: str | None) -> str | None:
    """The daemon opens no port unless some party dials out."""
    address = study.coordinator.address
    if not address or all(party.address for party in study.parties):
        return None
    everywhere = "[::]" if address.startswith("[") else "0.0.0.0"
    return listen or (address if is_loopback(address) else f"{everywhere}:{host_and_port(address)[1]}")
