"""Solve the folds on a Dask cluster."""

import contextlib
import ipaddress
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit

from ppsvm_common.errors import BadInput
from ppsvm_common.svm.selection import Selection
from ppsvm_coordinator.tasks import Progress

if TYPE_CHECKING:
    from distributed import Client

_Result = TypeVar("_Result")
_CONNECT_SECONDS = 10


def run_on_cluster(
    address: str, work: Callable[..., _Result], data: object, tasks: Sequence[tuple[Any, ...]], progress: Progress
) -> Generator[_Result, None, None]:
    """Yield `work(data, *task)` for each task, in order. Each worker is sent `data` once."""
    from joblib import Parallel, delayed, parallel_config

    with _client(address) as client, parallel_config("dask", client=client, scatter=[data]):
        parallel = Parallel(n_jobs=-1, return_as="generator", batch_size=1)
        for done, result in enumerate(parallel(delayed(work)(data, *task) for task in tasks), 1):
            progress(done / len(tasks))
            yield result


def check_workers(dask: str | None, selection: Selection | None) -> None:
    """Check the cluster before a job opens, so that no kernel is disclosed for nothing."""
    if dask is None:
        return
    if selection is None:
        raise BadInput("--dask runs folds side by side, so it needs --folds, --holdout, --probability or tune.")
    with _client(dask) as client:
        releases = client.run(version, "ppsvm", on_error="return")
    if not releases:
        raise BadInput(f"--dask: the scheduler at {dask} has no worker.", "Start one, then try again.")
    for worker, release in releases.items():
        if release != version("ppsvm"):
            raise BadInput(f"--dask: the worker at {worker} lacks ppsvm {version('ppsvm')}.", "Install it there.")


def check_address(address: str) -> None:
    """Refuse an address at which the rows, or a factor of their kernel, would cross a network in the clear."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(address if "://" in address else f"tcp://{address}")
        host = parts.hostname or ""
        if parts.scheme in ("tls", "inproc") or host == "localhost" or ipaddress.ip_address(host).is_loopback:
            return
    raise BadInput(
        f"--dask: {address} is neither tls:// nor a loopback address, and the workers are sent all that the solver "
        "sees.",
        "Run the cluster with TLS or, on this machine, start its scheduler and workers with --host 127.0.0.1.",
    )


@contextlib.contextmanager
def _client(address: str) -> Iterator["Client"]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise BadInput('--dask needs the "dask" extra.', 'Run pip install "ppsvm[dask]".') from None

    class ClosingClient(Client):  # type: ignore[misc]
        """Dask leaves a client that fails to connect to the garbage collector, which can deadlock the next client."""

        def start(self, **options: Any) -> None:
            try:
                super().start(**options)
            except BaseException:
                self.close()
                raise

    check_address(address)
    try:
        client = ClosingClient(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:  # The last is for tls:// without certificates.
        cause = f"--dask: no scheduler answers at {address} ({error})."
        raise BadInput(cause, "Check the address and Dask's TLS settings.") from None
    with client:
        try:
            for member in client.scheduler_info()["address"], *client.nthreads():
                check_address(member)
            yield client
        except (OSError, CancelledError, KilledWorker) as error:
            raise BadInput(f"--dask: the cluster at {address} failed ({error}).", "Check its logs.") from None
