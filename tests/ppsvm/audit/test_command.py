import itertools

import numpy as np
import pytest

from ppsvm.audit import baseline_attacks
from ppsvm.audit.findings import REFUSED, VIEWERS, Audit, AuditSetup, Score
from ppsvm.audit.sample import draw
from ppsvm.column_roles import ColumnRoles
from ppsvm.frames import table_from
from ppsvm.simulation.split import Split
from ppsvm_common.data.columns import ColumnOptions
from ppsvm_common.options import SvmOptions
from tests.support.studies import PARTITIONS, patients, run


def sample_of(frame, how, rows):
    return draw(table_from(frame), ColumnRoles(label="label"), how, SvmOptions(), ColumnOptions(), rows)


def test_an_audit_with_real_daemons_text_gaps_and_three_classes(tmp_path):
    patients(900, classes=3).to_csv(tmp_path / "t.csv", index=False)
    flags = "--label", "label", "--split", "arbitrary", "--parties", 2, "--rows", 300, "--dp-epsilon", 12, "--json"
    result = run("audit", tmp_path / "t.csv", *flags).json
    assert (result["table_rows"], result["rows"], result["outsiders"]) == (900, 300, 75)
    found = {(each["protocol"], each["member"], each["attack"]): each for each in result["findings"]}
    assert found["theses", "party", "cross-block"]["recovered"] > 0.99
    assert found["kernel", "coordinator", "known-30"]["recovered"] > 0.99
    assert result["privacy"] == {"epsilon": pytest.approx(12), "delta": 1e-6}
    for viewer in ("kernel", "parties"), *itertools.product(["exact-model", "model"], ["coordinator", "parties"]):
        assert found[*viewer, "known-30"]["recovered"] < 0.15
        assert not found[*viewer, "membership"]["refused"]
        is_exact = viewer[0] != "model"
        assert found[*viewer, "differencing"]["refused"] == is_exact
        assert (found[*viewer, "approved-differencing"]["recovered"] > 0.99) == is_exact
    for attack in "labels", "rare-column", "whole-row":
        exact, noisy = (found[mode, "coordinator", attack]["recovered"] for mode in ("exact-model", "model"))
        assert noisy < 0.9 < exact


def test_a_private_job_that_is_refused_leaves_the_other_modes_audited(tmp_path):
    patients(70)[["a", "label"]].to_csv(tmp_path / "t.csv", index=False)
    flags = "--label", "label", "--split", "vertical", "--parties", 2, "--kernel", "poly", "--dp-epsilon", 0.01
    result = run("audit", tmp_path / "t.csv", *flags, "--json").json
    assert result["privacy"] is None
    assert any("rows are too few" in notice for notice in result["notices"])
    labels = {each["protocol"]: each["refused"] for each in result["findings"] if each["attack"] == "labels"}
    assert labels == {"exact-model": False, "model": True}


@pytest.mark.parametrize("partition", PARTITIONS)
def test_every_attack_succeeds_on_the_published_protocols(partition):
    how = Split(partition=partition)
    scores = baseline_attacks.attack_hu(sample_of(patients(375), how, 300), how)
    assert len(scores) == 7
    assert all(score.chance < 0.2 for score in scores.values())
    assert scores.pop("known-10").recovered > 0.7
    assert all(score.recovered > 0.99 for score in scores.values())


def test_a_party_solves_most_of_the_random_kernel():
    how = Split(partition="horizontal")
    assert baseline_attacks.attack_random_kernel(sample_of(patients(375), how, 300), how)["cross-block"].recovered > 0.7


def test_a_sample_keeps_a_rare_class_and_leaves_out_a_sparse_column():
    frame = patients(3000)
    frame.loc[:14, "label"] = "rare"
    frame["seldom"] = np.where(frame.index % 200 == 199, frame.a, np.nan)
    sample = sample_of(frame, Split(partition="horizontal"), 100)
    assert sample.members.cells("label").count("rare") == 11
    assert not sample.members.has("seldom")
    assert any('"seldom"' in notice for notice in sample.notices)
    assert len(set(sample.candidates.cells("a"))) == sample.members.rows + 25


def test_the_table_tells_of_sampling_the_cost_refusals_and_attacks_not_run():
    scores = {viewer: {"known-30": Score(0.874, 0.01)} for viewer in VIEWERS}
    scores["model/parties"] |= {"differencing": REFUSED, "labels": Score(0.8, 0.76)}
    setup = AuditSetup("vertical", 3, "rbf", 5000, 1000, 250, 400, 9, {"epsilon": 17.92, "delta": 1e-6})
    lines = list(Audit(setup, scores, []).lines())
    assert "a sample of 1,000 of the 5,000 rows" in lines[0]
    assert "400" in lines[1]
    assert "epsilon = 17.92 at delta = 1e-06" in lines[2]
    assert lines[7].split()[-9:] == ["87%"] * 8 + ["1%"]
    assert lines[10].split()[-8:] == ["-"] * 7 + ["refused"]
    assert lines[-2].startswith('With allow = "model"') and lines[-2].endswith("80% of the labels (chance 76%).")


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        (100, [], "needs --label"),
        (100, ["--label", "lable"], 'Did you mean "label"'),
        (30, ["--label", "label"], "at least 50 rows"),
        (100, ["--label", "label", "--parties", 17], "at most --parties 16"),
        (100, ["--label", "label", "--dp-epsilon", 0], "a number over 0"),
        (100, ["--label", "a"], "it is not a class"),
    ],
)
def test_bad_input_is_refused_before_any_daemon_starts(tmp_path, rows, flags, message):
    patients(rows).to_csv(tmp_path / "t.csv", index=False)
    result = run("audit", tmp_path / "t.csv", "--split", "horizontal", *flags)
    assert result.code == 2
    assert message in result.err
