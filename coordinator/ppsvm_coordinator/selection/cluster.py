"""Solve the folds on a Dask cluster."""

from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeVar

from ppsvm_common.errors import BadInput
from ppsvm_common.net.dask_cluster import check_releases, connected
from ppsvm_common.svm.selection import Selection
from ppsvm_coordinator.tasks import Progress

_Result = TypeVar("_Result")


def run_on_cluster(
    address: str, work: Callable[..., _Result], data: object, tasks: Sequence[tuple[Any, ...]], progress: Progress
) -> Generator[_Result, None, None]:
    """Yield `work(data, *task)` for each task, in order. Each worker is sent `data` once."""
    from joblib import Parallel, delayed, parallel_config

    with connected(address, "--dask") as client, parallel_config("dask", client=client, scatter=[data]):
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
    with connected(dask, "--dask") as client:
        check_releases(client, dask, "--dask")
