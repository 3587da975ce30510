"""The release ledger, as an analyst and a party's owner meet it."""

import asyncio
import json
import re
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from ppsvm_common.errors import Refused
from ppsvm_common.net.channel import Channel
from ppsvm_common.net.prg import KEY_BYTES
from ppsvm_coordinator import jobs
from ppsvm_coordinator.plan import Request
from ppsvm_party.policy.cell_sets import CellSet
from ppsvm_party.policy.gate import TrainingGate
from ppsvm_party.policy.ledger import Ledger
from tests.support.enrolled import Enrolled, halves, ok
from tests.support.studies import PARTITIONS, LocalStudy, patients, run
from tests.support.watched import configure

QUICK = ["--disclose", "kernel", "--kernel", "linear"]


def trained_once(tmp_path, partition="horizontal", **policy):
    study = LocalStudy(tmp_path, patients(), partition, parties=2, **policy)
    assert train(study).code == 0
    return study


def train(study, *flags):
    """Each call restarts the daemons, so the ledger has to come from disk."""
    with study.serving():
        return study.train(*QUICK, *flags)


def approve_everywhere(study):
    return [run("party", "approve", party, "--json").json["approved"] for party in study.parties]


def edit(table, rows):
    column = next(name for name in "acde" if name in table)
    table.loc[table.index[:rows], column] += 1
    return table


@pytest.mark.parametrize("partition", PARTITIONS)
def test_one_row_fewer_waits_for_approval_and_needs_no_restart(tmp_path, partition):
    study = trained_once(tmp_path, partition)
    study.write(1, study.read(1)[1:])
    with study.serving() as services:
        refused = study.train(*QUICK)
        assert refused.code == 3 and "party-1, party-2" in refused.err and "ppsvm party approve" in refused.err
        tags = [event["tag"] for event in services[1].log.read().events if event["event"] == "disclosing"]
        assert tags.count("summary/present") == 1
        assert run("party", "approve", study.parties[0]).code == 0
        again = study.train(*QUICK)
        assert again.code == 3 and "party-2" in again.err and "party-1" not in again.err
        shown = run("party", "approve", study.parties[1])
        assert "by 1 in" in shown.out and "Approved" in shown.out
        assert study.train(*QUICK).json["rows"] == 399
    study.write(1, study.read(1)[1:])
    assert train(study).code == 3


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda table: table[9:], 3),
        (lambda table: table.drop(table.dropna().index[:10]), 0),
        (lambda table: edit(table, 1), 3),
        (lambda table: edit(table, 9), 3),
        (lambda table: edit(table, 12), 0),
        (lambda table: pd.concat([table, table[:1]]), 3),
        (lambda table: table.assign(label=["poor" if table.label[0] == "fair" else "fair", *table.label[1:]]), 3),
        (lambda table: table[1:].assign(a=table.a * 2), 3),
        (lambda table: table.sample(frac=1, random_state=0)[table.columns[::-1]], 0),
        (lambda table: table.assign(id=np.arange(len(table)) + 9000), 0),
        (lambda table: table.drop(columns="id"), 0),
    ],
    ids=[
        *("9 fewer", "10 fewer", "1 edited", "9 edited", "12 edited", "1 repeated", "1 relabelled"),
        *("1 fewer behind a rewritten column", "reordered", "renumbered", "ids removed"),
    ],
)
def test_what_counts_as_a_few_rows(tmp_path, change, code):
    study = trained_once(tmp_path)
    study.write(0, change(study.read(0)))
    assert train(study).code == code


def test_ids_show_a_swapped_row_behind_a_rewritten_column(tmp_path):
    study = LocalStudy(tmp_path, patients(), "vertical", parties=2)
    table = study.read(1)
    study.write(1, table[1:])
    assert train(study).code == 0
    study.write(1, table[:-1].assign(e=table.e * 2))
    assert "party-2" in train(study).err


def test_rows_outside_the_overlap_do_not_count(tmp_path):
    study = trained_once(tmp_path, "vertical")
    study.write(1, pd.concat([study.read(1), study.read(1)[:2].assign(id=["new-1", "new-2"])]))
    assert train(study).code == 0


def test_innocent_jobs_pass_and_a_repeat_adds_nothing(tmp_path):
    study = trained_once(tmp_path, min_rows_per_total_weight=1)
    before = sorted((study.parties[0] / "ledger").iterdir())
    with study.serving():
        assert study.train(*QUICK).code == study.train("--disclose", "kernel").code == 0
        assert sorted((study.parties[0] / "ledger").iterdir()) == before
        assert study.train(*QUICK, "--C", 5).code == study.train("--kernel", "linear", "--drop", "a").code == 0


def test_one_new_cell_among_many_new_rows_waits(tmp_path):
    study = trained_once(tmp_path)
    study.write(1, pd.concat([study.read(1), patients(20, seed=1).assign(b=[123.456] + [np.nan] * 19)]))
    with study.serving():
        refused = study.train(*QUICK)
        assert refused.code == 3 and "filled cells" in refused.err and "party-1" not in refused.err
        assert study.train("--kernel", "linear", "--drop", "b").code == 0
        assert re.search('Column "b" .* by 1 of its', run("party", "approve", study.parties[1]).out)
        assert study.train(*QUICK).code == study.train("--kernel", "linear", "--drop", "a").code == 0


@pytest.mark.parametrize("partition", PARTITIONS)
@pytest.mark.parametrize("column", ["d", "smoker", "label"])
def test_one_edit_beside_a_rewritten_column_waits(tmp_path, partition, column):
    study = trained_once(tmp_path, partition)
    path = next(path for path in sorted(tmp_path.glob("party-*/*.csv")) if column in pd.read_csv(path))
    table = pd.read_csv(path, dtype={"id": str})
    other = next(name for name in "abce" if name in table)
    table[other] *= 2
    table.to_csv(path, index=False)
    assert train(study).code == 0
    table[other] *= 2
    table.loc[0, column] = next(cell for cell in table[column] if cell != table[column][0])
    table.to_csv(path, index=False)
    refused = train(study)
    assert refused.code == 3 and "filled cells" in refused.err and path.parent.name in refused.err
    assert re.search(f'Column "{column}" .* by 1 of its', run("party", "approve", path.parent).out)
    assert train(study).code == 0


def test_correcting_one_stray_word_is_one_edit(tmp_path):
    """The word makes the whole column text, which must not make every row look new."""
    table = patients().assign(label=lambda table: (table.label == "good").astype(int).astype(str))
    table.loc[0, "label"] = "unknown"
    study = Enrolled(tmp_path, halves(table), "horizontal", "--group", "sick=1")
    assert train(study).code == 0
    halves(table.replace("unknown", "1"))["north"].to_csv(tmp_path / "north-0.csv", index=False)
    assert "north" in train(study).err


@pytest.mark.parametrize(("good", "code"), [(0, 0), (1, 3), (2, 3), (3, 0)])
def test_a_lone_row_of_its_class_among_many_new_ones_waits(tmp_path, good, code):
    study = trained_once(tmp_path)
    study.write(
        1, pd.concat([study.read(1), patients(25, seed=1).assign(label=["good"] * good + ["fair"] * (25 - good))])
    )
    result = train(study)
    assert result.code == code and ("own rows of a class" in result.err) == bool(code)
    assert approve_everywhere(study) == [False, bool(code)] and train(study).code == 0


def test_regrouping_the_label_of_one_row_waits(tmp_path):
    table = patients().assign(label=lambda table: ["odd", *table.label[1:]])
    study = Enrolled(tmp_path, halves(table), "horizontal", "--group", "sick=good")
    assert train(study).code == 0
    study.study.model_copy(update={"label_groups": {"sick": ("good", "odd")}}).write_toml(study.file)
    study.join_all()
    assert "own rows of a class" in train(study).err


@pytest.mark.parametrize(
    ("cells", "reason", "unsent"),
    [
        ({"b": [1.5, 2.5] + [np.nan] * 38}, "pooled cells of a column", "summary/sums"),
        ({"label": ["good"] + ["fair"] * 39}, "pooled rows of a class", "shares/masked"),
    ],
)
def test_a_new_party_that_brings_only_a_few_waits(tmp_path, monkeypatch, cells, reason, unsent):
    study, sent, send = Enrolled(tmp_path, halves(patients())), [], Channel.send
    monkeypatch.setattr(Channel, "send", lambda channel, tag, array: sent.append(tag) or send(channel, tag, array))
    assert train(study, "--disclose", "model").code == 0 and unsent in sent
    ok("study", "add", study.coordinator, study.init("east", patients(40, seed=1).assign(**cells)))
    study.join_all()
    sent.clear()
    refused = train(study, "--disclose", "model")
    assert refused.code == 3 and reason in refused.err
    assert sent.count(unsent) <= 1  # The new party has no reason to refuse, and its term alone is noise.
    assert approve_everywhere(study) == [True, True, False] and train(study, "--disclose", "model").code == 0


def test_the_owner_is_shown_every_reason(tmp_path):
    study = trained_once(tmp_path)
    study.write(1, pd.concat([study.read(1), patients(25, seed=1).assign(label=["good"] + ["fair"] * 24)]))
    assert train(study, "--drop", "a").code == 3
    shown = run("party", "approve", study.parties[1], "--show").out
    assert "other columns" in shown and "own rows of a class" in shown


def test_a_new_party_that_lacks_one_id_takes_one_approval(tmp_path):
    table = patients().assign(id=np.arange(400))
    study = Enrolled(tmp_path, {"north": table[["id", "a", "label"]], "south": table[["id", "d"]]}, "vertical")
    assert train(study, "--disclose", "model").code == 0
    ok("study", "add", study.coordinator, study.init("east", table[["id", "e"]][1:]))
    study.join_all()
    assert train(study, "--disclose", "model").code == 3
    assert approve_everywhere(study) == [True, True, False] and train(study, "--disclose", "model").code == 0


def test_new_ids_do_not_hide_one_edit(tmp_path):
    study = trained_once(tmp_path, "vertical")
    study.write(0, edit(study.read(0), 1).assign(id=lambda table: "new-" + table.id))
    study.write(1, study.read(1).assign(id=lambda table: "new-" + table.id))
    assert "filled cells" in train(study).err


def test_a_sketch_never_overstates_the_cells_that_differ_and_never_misses_one():
    random, understated = np.random.default_rng(0), 0
    for _ in range(300):
        distinct, (kept, removed, added) = random.choice([2, 20, 2**40]), random.integers(0, [70_000, 14, 14])
        common, *own = (random.integers(0, distinct, size, np.uint64) for size in (kept, removed, added))
        old, new = (Counter(cells.tolist()) for cells in own)
        exact, key = max((old - new).total(), (new - old).total()), random.bytes(KEY_BYTES)
        apart = CellSet.apart(*(CellSet.of(random.permutation(np.append(common, cells)), key) for cells in own))
        assert min(1, exact) <= apart <= exact
        understated += apart < exact
    assert understated < 30


@pytest.mark.parametrize(("kept", "code"), [(40, 3), (0, 0)], ids=["grown", "replaced"])
def test_earlier_weights_count_while_their_rows_are_in_use(tmp_path, kept, code):
    """Each model has 6 weights. 80 rows allow 12 in all, and 104 rows allow 16."""
    old, new = (patients(104, seed).drop(columns=["ward", "smoker"]).fillna(0) for seed in (0, 1))
    study = LocalStudy(tmp_path, old[:80], parties=2, min_rows_per_total_weight=6.5)
    assert [train(study, "--C", cost).code for cost in (1, 2)] == [0, 0]
    for party in range(2):
        study.write(party, pd.concat([study.read(party)[:kept], new[party::2][kept:]]))
    assert train(study).code == code


@pytest.mark.parametrize(("disclose", "tag"), [("kernel", "gram"), ("model", "open/weights")])
def test_the_weights_of_all_models_of_the_same_rows_add_up(tmp_path, disclose, tag):
    """Each has 6 weights, and 48 rows allow 12."""
    table = patients(48).drop(columns=["ward", "smoker"])
    study = LocalStudy(tmp_path, table, parties=2, min_rows_per_total_weight=4)

    def train_at(cost):
        return study.train("--disclose", disclose, "--kernel", "linear", "--C", cost)

    with study.serving() as services:
        assert [train_at(cost).code for cost in (1, 2, 1)] == [0, 0, 0]
        refused = train_at(3)
        assert refused.code == 3 and "party-1, party-2" in refused.err and "min_rows_per_total_weight" in refused.err
        assert [event.get("tag") for event in services[0].log.read().events].count(tag) == 3
        assert approve_everywhere(study) == [True, True]
        assert [train_at(cost).code for cost in (3, 4)] == [0, 3]


def test_by_default_the_same_rows_give_four_full_kernel_models(tmp_path):
    study = Enrolled(tmp_path, halves(patients(80)[["a", "d", "label"]]), allow="model")
    with study.serving():
        assert [study.train("--C", cost).code for cost in (0.1, 0.2, 0.3, 0.4, 0.5)] == [0, 0, 0, 0, 3]


def test_a_job_that_opens_no_weight_uses_none_of_the_allowance(tmp_path):
    study = Enrolled(tmp_path, halves(patients(80)[["a", "d", "label"]]), allow="model")
    with study.serving():
        assert [study.train("--gamma", gamma).code for gamma in range(100, 106)] == [2] * 6
        assert study.train().code == 0


def test_a_second_kernel_without_a_level_waits(tmp_path):
    study = trained_once(tmp_path)
    configure(study.parties[1], min_rows=20)
    assert "other columns" in train(study).err


@pytest.mark.parametrize(("flags", "term"), [(["--drop", "a"], "columns"), (["--scale", "none"], "scaling")])
def test_a_second_kernel_under_other_terms_waits(tmp_path, flags, term):
    study = LocalStudy(tmp_path, patients()[["a", "d", "label"]], parties=2)
    with study.serving():
        assert study.train(*QUICK).code == 0
        refused = study.train(*QUICK, *flags)
        assert refused.code == 3 and f"other {term}" in refused.err
        assert approve_everywhere(study) == [True, True]
        assert study.train(*QUICK, *flags).code == study.train(*QUICK).code == 0
        assert study.train(*QUICK, "--drop", "d").code == 3


def test_a_second_kernel_with_other_members_waits(tmp_path):
    study = LocalStudy(tmp_path, patients(), parties=3)
    assert train(study).code == 0
    for folder in study.coordinator, *study.parties:
        study.study.model_copy(update={"parties": study.study.parties[:2]}).write_toml(folder / "study.toml")
    assert "other members" in train(LocalStudy.at(tmp_path)).err


def test_a_kernel_that_was_never_disclosed_does_not_count(tmp_path):
    study = LocalStudy(tmp_path, patients(), parties=2)
    assert train(study, "--drop", "a", "--class-weight", "nobody=2").code == 2
    assert train(study).code == 0


def test_approval_is_for_the_job_that_was_named(tmp_path):
    study = trained_once(tmp_path)
    party = study.parties[0]
    assert "Nothing waits" in run("party", "approve", party).out
    train(study, "--drop", "a")
    first = run("party", "approve", party, "--show", "--json").json
    assert not first["approved"] and train(study, "--drop", "b").code == 3
    assert run("party", "approve", party, "--job", first["job"]).code == 2
    assert approve_everywhere(study) == [True, True]
    assert [train(study, "--drop", column).code for column in "ab"] == [3, 0]


def test_of_two_concurrent_jobs_only_one_discloses_its_kernel(tmp_path, monkeypatch):
    study, check, both_checked = (
        LocalStudy(tmp_path, patients(), parties=2),
        TrainingGate.check_rows,
        threading.Barrier(4),
    )

    def check_then_wait(*args):
        release = check(*args)
        both_checked.wait(30)
        return release

    monkeypatch.setattr(TrainingGate, "check_rows", check_then_wait)
    with study.serving() as services, ThreadPoolExecutor() as pool:
        errors = [pool.submit(_train_directly, study, drop) for drop in "ab"]
        assert any(error.result() for error in errors)
        for service in services:
            assert [event.get("tag") for event in service.log.read().events].count("gram") <= 1


def _train_directly(study, drop):
    request = Request(disclose="kernel", options={"kernel": "linear"}, columns={"drop": [drop]})
    try:
        asyncio.run(jobs.train(study.membership, request))
    except Refused as refusal:
        return refusal


def test_nothing_is_released_unless_it_is_on_disk(tmp_path, monkeypatch):
    study, summarized = LocalStudy(tmp_path, patients(), parties=2), []
    monkeypatch.setattr("ppsvm_party.protocol.train.count_cells", lambda *args: summarized.append(args))
    monkeypatch.setattr(Ledger, "_path", lambda ledger, _: ledger.folder / "key" / "cannot-be-written")
    refused = train(study)
    assert refused.code == 2 and "cannot write" in refused.err and not summarized


@pytest.mark.parametrize("damage", [lambda text: text[:100], lambda text: text.replace('"version":1', '"version":2')])
def test_a_damaged_or_later_ledger_refuses(tmp_path, damage):
    study = trained_once(tmp_path)
    for path in (study.parties[0] / "ledger").glob("release-*"):
        path.write_text(damage(path.read_text()))
    study.write(0, study.read(0)[50:])
    refused = train(study)
    assert refused.code == 3 and re.search(r"release-\w+.json is damaged", refused.err)
    assert str(tmp_path) not in refused.err
    assert "is damaged" in run("check", study.parties[0]).out


def test_a_lost_key_is_not_replaced(tmp_path):
    study = trained_once(tmp_path)
    (study.parties[0] / "ledger" / "key").unlink()
    assert "key is missing" in run("check", study.parties[0]).out
    with pytest.raises(ValueError, match="Restore it"):
        train(study)


def test_the_ledger_is_private_small_and_keyed(tmp_path):
    """A file has two sketches of the rows, and one for each column."""
    sketches = []
    for folder in "ab":
        files = list((trained_once(tmp_path / folder, "vertical").parties[0] / "ledger").iterdir())
        assert all(path.stat().st_mode & 0o077 == 0 and path.stat().st_size < 23_000 + 8 * 750 for path in files)
        sketches.append(json.loads(max(files).read_text())["release"]["rows"])
    assert sketches[0]["cells"] != sketches[1]["cells"] and sketches[0]["ids"] != sketches[1]["ids"]


def test_standing_approval_is_logged(tmp_path):
    study = trained_once(tmp_path, auto_approve=True)
    assert train(study, "--drop", "a").code == 0
    assert "auto_approve" in run("party", "log", study.parties[0]).out
