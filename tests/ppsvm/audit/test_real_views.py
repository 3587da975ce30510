"""The reconstructions fail on recorded traffic because of its masks: without them, they succeed."""

import numpy as np
import pandas as pd
import pytest

from ppsvm.audit.recording import Recording
from ppsvm.audit.run import attack_kernel_mode, attack_model_mode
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

ON_SHARES = Request(options=SvmOptions(solver="surrogate", kernel="linear"))
EXACT = Request(disclose="kernel", options=SvmOptions())
RECONSTRUCTIONS = ["cross-block", "local-gram", "decoy-lists", "known-10", "known-30", "binary-columns"]


def assert_nothing_recovered(scores):
    # Masks cannot be seeded. Noise explains 15% of one column of 300 rows about once in 10^11 tries.
    assert max(scores[attack].recovered for attack in RECONSTRUCTIONS) < 0.15


@pytest.fixture(scope="module", params=PARTITIONS)
def served(request, tmp_path_factory):
    how = Split(partition=request.param)
    sample = draw(table_from(patients(375)), ColumnRoles(label="label"), how, SvmOptions(), ColumnOptions(), 300)
    frame = pd.DataFrame({name: sample.members.cells(name) for name in sample.members.names})
    study = LocalStudy(tmp_path_factory.mktemp("study"), frame, request.param)
    with study.serving():
        yield study, sample, how


def test_on_shares_neither_the_coordinator_nor_all_parties_but_one_recover_a_row(served):
    study, sample, how = served
    for scores in attack_model_mode([Recording(study.membership, ON_SHARES)], sample, how).values():
        assert_nothing_recovered(scores)


def test_without_the_parties_mask_the_coordinator_recovers_the_cells(served, monkeypatch):
    study, sample, how = served
    draw_mask = Prg.draw
    monkeypatch.setattr(
        Prg, "draw", lambda masks, name, shape: draw_mask(masks, name, shape) * np.uint64(name != "shares/mask")
    )
    scores = attack_model_mode([Recording(study.membership, ON_SHARES)], sample, how)["coordinator"]
    assert scores["known-30"].recovered > 0.99
    assert scores["cross-block"].recovered > 0.99


def test_under_kernel_the_coordinator_rebuilds_the_table_and_the_parties_do_not(served):
    study, sample, how = served
    job = Recording(study.membership, EXACT)
    scores = attack_kernel_mode(job, predict(job.model, sample.candidates, study.coordinator).scores, sample, how)
    for attack in "known-30", "binary-columns", "membership":
        assert scores["coordinator"][attack].recovered > 0.99
    assert_nothing_recovered(scores["parties"])
