"""Reach a Dask cluster that belongs to this member. `setting` names the flag or the line that gave its address."""

import contextlib
import ipaddress
from collections.abc import Iterator
from concurrent.futures import CancelledError
from importlib.metadata import version
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from ppsvm_common.errors import BadInput

if TYPE_CHECKING:
    from distributed import Client

_CONNECT_SECONDS = 10


def check_releases(client: "Client", address: str, setting: str) -> None:
    releases = client.run(version, "ppsvm", on_error="return")
    if not releases:
        raise BadInput(f"{setting}: the scheduler at {address} has no worker.", "Start one, then try again.")
    for worker, release in releases.items():
        if release != version("ppsvm"):
            raise BadInput(f"{setting}: the worker at {worker} lacks ppsvm {version('ppsvm')}.", "Install it there.")


def check_address(address: str, setting: str) -> None:
    """Refuse an address at which the rows, or a factor of their kernel, would cross a network in the clear."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(address if "://" in address else f"tcp://{address}")
        host = parts.hostname or ""
        if parts.scheme in ("tls", "inproc") or host == "localhost" or ipaddress.ip_address(host).is_loopback:
            return
    raise BadInput(
        f"{setting}: {address} is neither tls:// nor a loopback address, and the workers are sent rows, or "
        "their kernel.",
        "Run the cluster with TLS or, on this machine, start its scheduler and workers with --host 127.0.0.1.",
    )


@contextlib.contextmanager
def connected(address: str, setting: str) -> Iterator["Client"]:
    try:
        from distributed import Client
    except ImportError:
        raise BadInput(f'{setting} needs the "dask" extra.', 'Run pip install "ppsvm[dask]".') from None

    class ClosingClient(Client):  # type: ignore[misc]
        """Dask leaves a client that fails to connect to the garbage collector, which can deadlock the next client."""

        def start(self, **options: Any) -> None:
            try:
                super().start(**options)
            except BaseException:
                self.close()
                raise

    check_address(address, setting)
    try:
        client = ClosingClient(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:  # The last is for tls:// without certificates.
        cause = f"{setting}: no scheduler answers at {address} ({error})."
        raise BadInput(cause, "Check the address and Dask's TLS settings.") from None
    with client, failures_of(address, setting):
        for member in client.scheduler_info()["address"], *client.nthreads():
            check_address(member, setting)
        yield client


@contextlib.contextmanager
def failures_of(address: str, setting: str) -> Iterator[None]:
    from distributed import KilledWorker

    try:
        yield
    except (OSError, CancelledError, KilledWorker) as error:
        raise BadInput(f"{setting}: the cluster at {address} failed ({error}).", "Check its logs.") from None
