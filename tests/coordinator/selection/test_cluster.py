"""Folds on real Dask clusters, all on loopback."""

import dask
import distributed
import numpy as np
import pytest

import ppsvm
from ppsvm.simulation.ports import free_ports
from ppsvm_common.errors import BadInput
from ppsvm_common.net.dask_cluster import check_address
from tests.support.studies import patients

# Each job orders the rows anew, so at a looser tolerance a row near the boundary may change sides.
GRID = {"C": [0.3, 3], "gamma": [0.02, 0.2], "folds": 3, "tol": 1e-6}
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}


def tasks_done(cluster):
    return sum(
        prefix.state_counts["memory"] for name, prefix in cluster.scheduler.task_prefixes.items() if "walk" in name
    )


def test_a_worker_process_gives_the_same_scores(hospitals):
    study = ppsvm.Study(hospitals.coordinator)
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **LOOPBACK) as cluster:
        there = study.tune(disclose="kernel", dask=cluster.scheduler_address, **GRID)
        assert tasks_done(cluster) == 2 * 3
    assert any("Dask" in notice for notice in there.header.run.notices)
    np.testing.assert_allclose(there.fold_scores, study.tune(disclose="kernel", **GRID).fold_scores)


def test_a_cluster_with_tls():
    security = distributed.Security.temporary()
    settings = {
        "ca-file": security.tls_ca_file,
        "client.cert": security.tls_client_cert,
        "client.key": security.tls_client_key,
    }
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=2, processes=False, protocol="tls", security=security, **LOOPBACK
    ) as cluster:
        with pytest.raises(BadInput, match="TLS settings"):
            ppsvm.fit(patients(), "label", dask=cluster.scheduler_address, **GRID)
        with dask.config.set({f"distributed.comm.tls.{name}": value for name, value in settings.items()}):
            ppsvm.fit(patients(), "label", dask=cluster.scheduler_address, **GRID)
        assert tasks_done(cluster) == 2 * 3


def test_a_cluster_without_workers_is_refused_before_the_kernel_is_disclosed(hospitals):
    stages = []
    study = ppsvm.Study(hospitals.coordinator, progress=lambda stage, _: stages.append(stage))
    with distributed.LocalCluster(n_workers=0, **LOOPBACK) as cluster:
        with pytest.raises(BadInput, match="has no worker"):
            study.tune(disclose="kernel", dask=cluster.scheduler_address)
        with pytest.raises(BadInput, match="needs --disclose kernel"):
            study.tune(dask=cluster.scheduler_address)
    assert not stages


def test_only_loopback_may_go_without_tls():
    """Only the text is judged here. Nothing is dialled."""
    for address in "127.0.0.1:8786", "tcp://localhost:8786", "tcp://[::1]:8786", "tls://cluster.invalid:8786":
        check_address(address, "--dask")
    for address in "cluster.invalid:8786", "tcp://192.0.2.1:8786", "ws://127.0.0.1.invalid:8786", "tcp://[", "":
        with pytest.raises(BadInput, match="neither tls:// nor a loopback"):
            check_address(address, "--dask")


def test_a_worker_that_is_reached_in_the_clear_is_refused(monkeypatch):
    monkeypatch.setattr(distributed.Client, "nthreads", lambda client: {"tcp://cluster.invalid:1": 1})
    with distributed.LocalCluster(n_workers=0, **LOOPBACK) as cluster, pytest.raises(BadInput, match="neither tls"):
        ppsvm.fit(patients(), "label", dask=cluster.scheduler_address, **GRID)


def test_a_client_that_cannot_connect_is_closed_at_once(monkeypatch):
    """Without certificates it fails before it dials."""
    clients, start = [], distributed.Client.start
    monkeypatch.setattr(
        distributed.Client, "start", lambda client, **how: (clients.append(client), start(client, **how))
    )
    with pytest.raises(BadInput, match="TLS settings"):
        ppsvm.fit(patients(), "label", dask=f"tls://127.0.0.1:{free_ports(1)[0]}", **GRID)
    assert [client.status for client in clients] == ["closed"]
