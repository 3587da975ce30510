"""The attacks fail on real jobs because of the masks and the noise: without those, they succeed."""

import contextlib

import numpy as np
import pandas as pd
import pytest

from ppsvm.audit.informed import Secrets, encoded
from ppsvm.audit.recording import Recording
from ppsvm.audit.run import attack_kernel_mode, attack_messages, attack_results
from ppsvm.audit.sample import draw
from ppsvm.column_roles import ColumnRoles
from ppsvm.frames import table_from
from ppsvm.simulation.scoring import predict
from ppsvm.simulation.split import Split
from ppsvm_common.data.columns import ColumnOptions
from ppsvm_common.net.prg import Prg
from ppsvm_common.options import SvmOptions
from ppsvm_coordinator.plan import Request
from tests.support.studies import PARTITIONS, LocalStudy, patients

EXACT = Request(disclose="kernel", options=SvmOptions())
RECONSTRUCTIONS = ["cross-block", "local-gram", "decoy-lists", "known-10", "known-30", "binary-columns"]


def assert_nothing_recovered(scores):
    # Masks cannot be seeded. Noise explains 15% of one column of 300 rows about once in 10^11 tries.
    assert max(scores[attack].recovered for attack in RECONSTRUCTIONS) < 0.15


def record(study, mode, epsilon=None, **options):
    request = Request(disclose=mode, options=SvmOptions(solver="surrogate", **options), dp_epsilon=epsilon)
    return Recording(study.membership, request)


@contextlib.contextmanager
def serving(folder, partition, classes=2, **policy):
    how, table = Split(partition=partition), table_from(patients(375, classes=classes))
    sample = draw(table, ColumnRoles(label="label"), how, SvmOptions(), ColumnOptions(), 300)
    frame = pd.DataFrame({name: sample.members.cells(name) for name in sample.members.names})
    study = LocalStudy(folder, frame, partition, **policy)
    with study.serving():
        yield study, sample, how


@pytest.fixture(scope="module", params=PARTITIONS)
def served(request, tmp_path_factory):
    with serving(tmp_path_factory.mktemp("study"), request.param) as all_of_it:
        yield all_of_it


@pytest.mark.parametrize("mode", ["model", "exact-model"])
def test_from_messages_neither_the_coordinator_nor_all_parties_but_one_recover_a_row(served, mode):
    study, sample, how = served
    job = record(study, mode, kernel="linear")
    assert job.model.header.origin.disclose == mode
    for scores in attack_messages([job], sample, how).values():
        assert_nothing_recovered(scores)


def test_without_the_parties_mask_the_coordinator_recovers_the_cells(served, monkeypatch):
    study, sample, how = served
    draw_mask = Prg.draw
    monkeypatch.setattr(
        Prg, "draw", lambda masks, name, shape: draw_mask(masks, name, shape) * np.uint64(name != "shares/mask")
    )
    scores = attack_messages([record(study, "exact-model", kernel="linear")], sample, how)["coordinator"]
    assert scores["known-30"].recovered > 0.99
    assert scores["cross-block"].recovered > 0.99


@pytest.mark.parametrize(("partition", "classes"), [("horizontal", 3), ("vertical", 2)])
def test_under_the_default_policy_the_equations_hold_but_for_the_stated_noise_which_hides_rows(
    tmp_path, partition, classes
):
    with serving(tmp_path, partition, classes, allow="model") as (study, sample, _):
        job = record(study, "model")
    rows, labels = encoded(job.model.header, sample.members)
    for by_coordinator in True, False:
        equations = job.equations(rows, by_coordinator=by_coordinator)
        left = np.concatenate([each.ravel() for each in equations.terms(rows, labels).taken_from(equations.totals)])
        assert abs(left.std() - 1) < 6 / (2 * len(left)) ** 0.5 < 0.1
    scores = attack_results([job], Secrets.of(sample), by_coordinator=True)
    assert max(scores[attack].recovered for attack in ("rare-column", "whole-row", "membership")) < 0.8


@pytest.mark.parametrize("mode", ["model", "exact-model"])
def test_with_little_noise_or_none_the_results_give_the_rest_away(tmp_path, mode):
    with serving(tmp_path, "horizontal", 3, dp_epsilon=1e6) as (study, sample, _):
        trials = [{"epsilon": 5000}] if mode == "model" else [{}, {"kernel": "linear"}, {"gamma": 0.2}]
        jobs = [record(study, mode, **each) for each in trials]
    scores = attack_results(jobs, Secrets.of(sample), by_coordinator=False)
    # The search for one of the eight rows may end in a local minimum.
    assert scores.pop("whole-row").recovered > 0.6
    assert len(scores) == 3
    assert all(score.chance < 0.75 and score.recovered > 0.9 for score in scores.values())


def test_under_kernel_the_coordinator_rebuilds_the_table_and_the_parties_do_not(served):
    study, sample, how = served
    job = Recording(study.membership, EXACT)
    scores = attack_kernel_mode(job, predict(job.model, sample.candidates, study.coordinator).scores, sample, how)
    for attack in "known-30", "binary-columns", "membership":
        assert scores["coordinator"][attack].recovered > 0.99
    assert_nothing_recovered(scores["parties"])
