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
    flags = "--label", "label", "--split", "arbitrary", "--parties", 2, "--rows", 300, "--json"
    result = run("audit", tmp_path / "t.csv", *flags).json
    assert (result["table_rows"], result["rows"], result["outsiders"]) == (900, 300, 75)
    found = {(each["protocol"], each["member"], each["attack"]): each for each in result["findings"]}
    assert found["theses", "party", "cross-block"]["recovered"] > 0.99
    assert found["kernel", "coordinator", "known-30"]["recovered"] > 0.99
    for viewer in ("kernel", "parties"), ("model", "coordinator"), ("model", "parties"):
        assert found[*viewer, "known-30"]["recovered"] < 0.15
        assert not found[*viewer, "membership"]["refused"]
        assert found[*viewer, "differencing"]["refused"]
        assert found[*viewer, "approved-differencing"]["recovered"] == pytest.approx(1)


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


def test_the_table_tells_of_sampling_refusals_and_attacks_not_run():
    scores = {viewer: {"known-30": Score(0.874, 0.01)} for viewer in VIEWERS}
    scores["model/parties"]["differencing"] = REFUSED
    lines = list(Audit(AuditSetup("vertical", 3, "rbf", 5000, 1000, 250, 400, 9), scores, []).lines())
    assert "a sample of 1,000 of the 5,000 rows" in lines[0]
    assert "400" in lines[1]
    assert lines[5].split()[-7:] == ["87%"] * 6 + ["1%"]
    assert lines[6].split()[-6:] == ["-"] * 5 + ["refused"]


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        (100, [], "needs --label"),
        (100, ["--label", "lable"], 'Did you mean "label"'),
        (30, ["--label", "label"], "at least 50 rows"),
        (100, ["--label", "label", "--parties", 17], "at most --parties 16"),
        (100, ["--label", "a"], "classes are too small"),
    ],
)
def test_bad_input_is_refused_before_any_daemon_starts(tmp_path, rows, flags, message):
    patients(rows).to_csv(tmp_path / "t.csv", index=False)
    result = run("audit", tmp_path / "t.csv", "--split", "horizontal", *flags)
    assert result.code == 2
    assert message in result.err
