"""Default jobs on tables that are large enough for batches, under a new party's policy; and a party's own cluster."""

import distributed
import numpy as np
import pandas as pd
import pytest
from sklearn.svm import LinearSVC

import ppsvm
from ppsvm_common.compute.ring import from_ring
from ppsvm_common.errors import BadInput
from ppsvm_common.sums.queries import Batch, Charge, Lengths
from ppsvm_coordinator.protocol.sums import PartySums
from ppsvm_party.config import PartyConfig
from ppsvm_party.protocol import sums as party_sums
from tests.support.asking import ask, map_to_constants
from tests.support.enrolled import Enrolled
from tests.support.studies import LocalStudy, patients, run

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}


def sorted_table(rows):
    """Sorted by label, so that a batch in the file's own order would have one class."""
    random = np.random.default_rng(rows)
    cells = random.normal(size=(rows, 6))
    labels = cells @ np.arange(6) + 3 * random.normal(size=rows) > 0
    return pd.DataFrame(cells.round(4)).add_prefix("x").assign(label=labels.astype(int)).sort_values("label")


@pytest.mark.parametrize("partition", ["horizontal", "vertical"])
def test_steps_on_batches_reach_the_pooled_tables_accuracy(tmp_path, monkeypatch, partition):
    table, test, batches, total = sorted_table(100_000), sorted_table(20_000), [], PartySums.total

    async def noting(sums, query):
        batches.extend([query.batch] if query.kind == "gradient" else [])
        return await total(sums, query)

    monkeypatch.setattr(PartySums, "total", noting)
    study = LocalStudy(tmp_path, table, partition, allow="model")
    with study.serving():
        model = ppsvm.Study(study.coordinator).train(kernel="linear")
    pooled = LinearSVC().fit(table.drop(columns="label"), table.label).score(test.drop(columns="label"), test.label)
    assert {batch.of(range(5))[0] for batch in batches} == set(range(5))
    assert model.score(test) > pooled - 0.005 and abs(model.privacy.accuracy - pooled) < 0.02
    if partition == "horizontal":
        assert sum(cost.bytes for cost in model.header.run.costs) < 4 * len(table)


def test_a_party_refuses_a_batch_of_few_rows(tmp_path):
    def counted(outer, inner):
        async def script(job):
            await job.sums.tell(Charge(rho=0.5, purpose="model"))
            await map_to_constants(job, np.ones(1), Batch(count=outer))
            return (await job.sums.total(Lengths(rho=0.5, batch=Batch(count=inner)))).sum()

        return ask(study, script)

    study = LocalStudy(tmp_path, patients(9000), allow="model")
    with study.serving():
        assert counted(2, 1) == pytest.approx(4500, abs=60) == counted(1, 2)
        for counts in (3, 1), (1, 3), (2, 2):
            with pytest.raises(BadInput, match="too few of the rows"):
                counted(*counts)


@pytest.mark.parametrize("kinds", [{"features"}, {"spread", "bins"}])
@pytest.mark.parametrize("job", ["train", "evaluate"])
def test_a_party_refuses_any_batch_without_noise(tmp_path, monkeypatch, job, kinds):
    table, asking = patients(9000), PartySums._ask

    async def halved(sums, query):
        await asking(sums, query.model_copy(update={"batch": Batch(count=2)}) if query.kind in kinds else query)

    monkeypatch.setattr(PartySums, "_ask", halved)
    study = LocalStudy(tmp_path, table, auto_approve=True)
    subject = [ppsvm.fit(table[:300], "label", kernel="linear")] * (job != "train")
    with study.serving(), pytest.raises(BadInput, match=r"too few of the rows|landmarks do not need"):
        getattr(ppsvm.Study(study.coordinator), job)(*subject, disclose="exact-model")


def with_cluster(study, address):
    path = study.parties[0] / "party.toml"
    PartyConfig.read_toml(path).model_copy(update={"dask": address}).write_toml(path)


def test_a_partys_own_cluster_gives_the_sums_that_its_daemon_would(tmp_path, monkeypatch):
    """But for rounding, which turns on the threads of BLAS. A lost tile would change a sum by thousands of rows."""
    table, sums, own_total, made = sorted_table(60_000), [], party_sums.own_total, party_sums.LocalRows

    def twice(tables, classes, query, tiles):
        rows = made(tables, classes, query, tiles)
        rows.here = made(tables, classes, query) if tiles is not party_sums.TilesInMemory else None
        return rows

    async def compared(rows, query):
        total = await own_total(rows, query)
        if rows.here:
            sums.append(
                np.linalg.norm(from_ring(total - rows.here.total(query), query.bits)) / query.sensitivity(False)
            )
        return total

    monkeypatch.setattr(party_sums, "LocalRows", twice)
    monkeypatch.setattr(party_sums, "own_total", compared)
    study = LocalStudy(tmp_path, table, parties=2, allow="model")
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster:
        with_cluster(study, cluster.scheduler_address)
        with study.serving():
            model = ppsvm.Study(study.coordinator).train()
        assert cluster.scheduler.task_prefixes["total"].state_counts["memory"] >= len(sums) > 35
    assert max(sums) < 50
    assert model.score(table) > 0.85


@pytest.mark.parametrize(("address", "fault"), [("tcp://192.0.2.1:8786", "neither tls://"), (None, "has no worker")])
def test_a_cluster_that_cannot_serve_costs_nothing_and_only_its_owner_hears_why(tmp_path, address, fault):
    study = LocalStudy(tmp_path, patients(2000), parties=2, allow="model")
    with distributed.LocalCluster(n_workers=0, **LOOPBACK) as cluster:
        with_cluster(study, address or cluster.scheduler_address)
        with study.serving():
            refused, checked = study.train(), run("check", study.parties[0])
    assert refused.code == 4 and "Dask cluster" in refused.err and "tcp://" not in refused.err
    assert checked.code and fault in checked.out + checked.err
    assert [run("party", "budget", folder, "--json").json["spent_rho"] for folder in study.parties] == [0, 0]


def test_where_rows_are_split_a_cluster_is_not_needed(tmp_path):
    study = LocalStudy(tmp_path, patients(500), "vertical", parties=2, allow="model")
    with_cluster(study, "tcp://127.0.0.1:1")
    with study.serving():
        trained, checked = study.train("--kernel", "linear"), run("check", study.parties[0])
    assert (trained.code, checked.code) == (0, 0) and "only a horizontal study" in checked.out


def test_leaving_a_large_site_out_spoils_only_the_verdict_which_says_so(tmp_path):
    table = sorted_table(20_000).sample(frac=1, random_state=0)
    contrary = table[:2000].assign(label=1 - table.label)
    study = Enrolled(tmp_path, {"large": table[2000:], "small": contrary}, allow=None)
    with study.serving():
        model = ppsvm.Study(study.coordinator).train(kernel="linear", leave_site_out=True)
    assert model.score(table) > 0.8 and "when it is left out" in model.header.weakness
