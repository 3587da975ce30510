"""The ledger of exact results, as an analyst and a party's owner meet it."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import ppsvm
from ppsvm_common.errors import BadInput, Refused
from ppsvm_common.net.contexts import CoordinatorContext
from ppsvm_common.study.model_file import Model, model_path
from ppsvm_party.policy.gate import TrainingGate
from ppsvm_party.policy.ledger import Ledger
from ppsvm_party.store.log_chain import hashed
from tests.support.enrolled import Enrolled, halves, ok
from tests.support.studies import PARTITIONS, LocalStudy, patients, run
from tests.support.watched import configure

QUICK = ["--disclose", "kernel", "--kernel", "linear"]


def trained_once(tmp_path, partition="horizontal", table=None, **policy):
    study = LocalStudy(tmp_path, patients() if table is None else table, partition, parties=2, **policy)
    assert train(study).code == 0
    return study


def train(study, *flags):
    """Each call restarts the daemons, so the ledger has to come from disk."""
    with study.serving():
        return study.train(*QUICK, *flags)


def rewrite(path, change):
    """Every cell that `change` leaves alone keeps its spelling."""
    change(pd.read_csv(path, dtype=str, keep_default_na=False)).to_csv(path, index=False)


def with_cell(column, cell, row=0):
    return lambda table: table.assign(**{column: table[column].mask(table.index == row, cell)})


def approve_everywhere(study):
    return [ok("party", "approve", party, "--json").json["approved"] for party in study.parties]


def tags(service):
    return [event.get("tag") for event in service.log.read().events]


@pytest.mark.parametrize("partition", PARTITIONS)
def test_a_changed_input_waits_for_every_owner_once_and_needs_no_restart(tmp_path, partition):
    study = trained_once(tmp_path, partition)
    rewrite(study.parties[1] / "data.csv", lambda table: table[1:])
    with study.serving() as services:
        refused = study.train(*QUICK)
        assert refused.code == 3 and "party-1, party-2" in refused.err and "ppsvm party approve" in refused.err
        assert "Approved" in ok("party", "approve", study.parties[0]).out
        again = study.train(*QUICK)
        assert again.code == 3 and "party-2" in again.err and "party-1" not in again.err
        assert [tags(service).count("summary/present") for service in services] == [1, 1]
        shown = ok("party", "approve", study.parties[1]).out
        assert "the input of party-2" in shown and "from 400 to 399" in shown
        assert study.train(*QUICK).json["rows"] == 399
        assert study.train(*QUICK, "--C", 2).code == 0


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda table: table[100:], 3),
        (with_cell("a", "0.5"), 3),
        (with_cell("ward", "west"), 3),
        (with_cell("b", "None"), 3),
        (lambda table: pd.concat([table, table[:1]]), 3),
        (lambda table: table.assign(label=np.roll(table.label, 1)), 3),
        (lambda table: table.rename(columns={"a": "d", "d": "a"}), 3),
        (lambda table: table.sample(frac=1, random_state=0)[table.columns[::-1]], 0),
        (lambda table: table.assign(id=np.arange(len(table)) + 9000), 0),
        (lambda table: table.drop(columns="id"), 0),
    ],
    ids=[
        *("many fewer", "a number", "a level", "a blank", "a row repeated", "labels moved", "headers swapped"),
        *("reordered", "renumbered", "ids removed"),
    ],
)
def test_what_counts_as_a_change_in_a_horizontal_study(tmp_path, change, code):
    study = trained_once(tmp_path)
    rewrite(study.parties[0] / "data.csv", change)
    refused = train(study)
    assert refused.code == code and ("party-1, party-2" in refused.err) == bool(code)


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda table: table.assign(id=np.roll(table.id, 1)), 3),
        (lambda table: table.sample(frac=1, random_state=0), 0),
        (lambda table: pd.concat([table, table[:2].assign(id=["new-1", "new-2"])]), 0),
    ],
    ids=["ids moved", "reordered", "rows outside the overlap"],
)
def test_what_counts_as_a_change_in_a_vertical_study(tmp_path, change, code):
    study = trained_once(tmp_path, "vertical")
    rewrite(study.parties[1] / "data.csv", change)
    assert train(study).code == code


def test_another_overlap_of_the_same_size_waits(tmp_path):
    table = patients().assign(id=np.arange(400), alike=1)
    study = Enrolled(tmp_path, {"north": table[["id", "a", "label"]], "south": table[["id", "alike"]][1:]}, "vertical")
    assert train(study).code == 0
    table[["id", "alike"]][:-1].to_csv(tmp_path / "south-0.csv", index=False)
    assert "north, south" in train(study).err


def test_two_spellings_of_a_number_may_be_two_categories(tmp_path):
    study = Enrolled(tmp_path, halves(patients().assign(code=np.resize(["7", "007"], 400))))
    assert train(study, "--categorical", "code").code == 0
    rewrite(tmp_path / "north-0.csv", with_cell("code", "007"))
    assert train(study, "--categorical", "code").code == 3


def test_a_parquet_table_is_digested_too(tmp_path):
    study, table = LocalStudy(tmp_path, patients(), parties=2), patients(200)
    configure(study.parties[0], tables=("data.parquet",))
    codes = []
    for each in table, table[::-1], table.assign(a=[0.5, *table.a[1:]]):
        each.to_parquet(study.parties[0] / "data.parquet", index=False)
        codes.append(train(study).code)
    assert codes == [0, 0, 3]


def test_the_date_of_an_export_counts_only_if_a_job_reads_it(tmp_path):
    study = Enrolled(tmp_path, halves(patients().assign(exported="2026-01-05")))
    assert train(study, "--drop", "exported").code == 0
    rewrite(tmp_path / "north-0.csv", lambda table: table.assign(exported="2026-02-05"))
    assert train(study, "--drop", "exported").code == 0
    assert train(study).code == 3


def test_other_columns_and_options_pass_and_a_repeat_adds_nothing(tmp_path):
    study = trained_once(tmp_path, min_rows_per_total_weight=1)
    before = Ledger(study.parties[0]).released()
    with study.serving():
        assert study.train(*QUICK).code == study.train("--disclose", "kernel").code == 0
        assert Ledger(study.parties[0]).released() == before
        assert study.train(*QUICK, "--C", 5, "--drop", "a").code == 0
        assert study.train("--disclose", "exact-model", "--kernel", "linear", "--drop", "b").code == 0


def test_a_partner_that_relabels_a_person_cannot_read_the_row_unless_the_owner_approves(tmp_path):
    """At a tiny C every row pulls alike, so two models differ by the one row whose label was turned."""
    table = patients(40).assign(id=np.arange(40), label=["yes", "no"] * 20)
    tables = {"owner": table[["id", "a", "c", "d"]], "reader": table[["id", "e", "label"]]}
    study = Enrolled(tmp_path, tables, "vertical", allow="exact-model")
    configure(tmp_path / "reader", auto_approve=True)
    flags = ["--disclose", "exact-model", "--C", 1e-5]
    first = train(study, *flags).json["id"]
    rewrite(tmp_path / "reader-0.csv", with_cell("label", "no", row=4))
    refused = train(study, *flags)
    assert refused.code == 3 and "owner" in refused.err and "reader" not in refused.err
    assert [path.stem for path in tmp_path.glob("reader/models/*.ppsvm")] == [first]

    assert "Changed since the last exact result: the input of reader." in ok("party", "approve", tmp_path / "owner").out
    jobs = first, train(study, *flags).json["id"]
    before, after = (Model.load(model_path(tmp_path / "reader", job)).predictor for job in jobs)
    read = (after.coefficients - before.coefficients)[:3, 0] / (after.intercepts - before.intercepts)
    cells = table[["a", "c", "d"]]
    np.testing.assert_allclose(read, ((cells - cells.mean()) / cells.std(ddof=0)).loc[4], atol=0.1)


@pytest.mark.parametrize(
    "forge", [lambda then, now: then, lambda then, now: now[::-1].copy()], ids=["an earlier job's", "swapped"]
)
def test_the_coordinator_cannot_hide_a_change(tmp_path, monkeypatch, forge):
    lists, broadcast = [], CoordinatorContext.broadcast

    def relay(context, tag, array):
        if tag == "align/inputs":
            lists.append(array)
            array = forge(*lists) if len(lists) == 2 else array
        return broadcast(context, tag, array)

    monkeypatch.setattr(CoordinatorContext, "broadcast", relay)
    study = trained_once(tmp_path)
    rewrite(study.parties[1] / "data.csv", with_cell("a", "0.5"))
    with study.serving() as services:
        assert "digests of the inputs that the parties did not send" in study.train(*QUICK).err
        assert tags(services[0]).count("summary/present") == 1
    assert not np.intersect1d(*lists).size  # Nor can it tell that party-1's input is the same.


@pytest.mark.parametrize(
    ("term", "change"),
    [("label groups", {"label_groups": {"sick": ("good", "odd")}}), ("label column", {"label": "smoker"})],
)
def test_other_terms_of_the_study_wait(tmp_path, term, change):
    table = patients().assign(label=lambda table: ["odd", *table.label[1:]], smoker=["good", "fair"] * 200)
    study = Enrolled(tmp_path, halves(table), "horizontal", "--group", "sick=good")
    assert train(study).code == 0
    study.study.model_copy(update=change).write_toml(study.file)
    study.join_all()
    assert "north, south" in train(study).err
    assert f"the study's {term}" in ok("party", "approve", study.parties[0], "--show").out


def test_a_new_member_takes_one_approval_from_those_who_have_released(tmp_path):
    study = Enrolled(tmp_path, halves(patients()))
    assert train(study).code == 0
    ok("study", "add", study.coordinator, study.init("east", patients(40, seed=1)))
    study.join_all()
    assert train(study).code == 3
    assert approve_everywhere(study) == [True, True, False] and train(study).code == 0


def test_a_new_certificate_is_no_change(tmp_path):
    study = Enrolled(tmp_path, halves(patients()))
    assert train(study).code == 0
    study.date_certificate("north", -5, 100)
    assert train(study).code == 0


def small(tmp_path, classes=2):
    """Each classifier has 6 weights, and 48 rows allow 12."""
    table = patients(48, classes=classes).drop(columns=["ward", "smoker"])
    return LocalStudy(tmp_path, table, parties=2, min_rows_per_total_weight=4)


@pytest.mark.parametrize(
    ("disclose", "tag", "classes"), [("kernel", "gram", 2), ("exact-model", "open/weights", 2), ("kernel", "gram", 3)]
)
def test_the_weights_of_all_models_add_up(tmp_path, disclose, tag, classes):
    study = small(tmp_path, classes)

    def train_at(cost):
        return study.train("--disclose", disclose, "--kernel", "linear", "--C", cost)

    with study.serving() as services:
        assert [train_at(cost).code for cost in (1, 2, 1)] == [0, 0, 0]
        refused = train_at(3)
        assert refused.code == 3 and "party-1, party-2" in refused.err and "min_rows_per_total_weight" in refused.err
        assert tags(services[0]).count(tag) == 3
        assert approve_everywhere(study) == [True, True]
        assert [train_at(cost).code for cost in (4, 3, 4)] == [3, 0, 3]


def test_a_change_renews_no_allowance_and_takes_one_approval_even_past_it(tmp_path):
    study = small(tmp_path)
    assert [train(study, "--C", cost).code for cost in (1, 2)] == [0, 0]
    rewrite(study.parties[0] / "data.csv", with_cell("a", "0.5"))
    assert train(study).code == 3
    assert "12 of the 12 weights" in ok("party", "approve", study.parties[0], "--show").out
    assert approve_everywhere(study) == [True, True]
    assert [train(study, "--C", cost).code for cost in (1, 2)] == [0, 3]


def test_a_job_that_opens_no_weight_uses_none_of_the_allowance(tmp_path):
    study = small(tmp_path)
    assert train(study, "--disclose", "exact-model", "--C", 1e12).code in (2, 5)
    assert [Ledger(party).released().weights for party in study.parties] == [0, 0]


def test_approval_is_for_the_job_that_was_named(tmp_path):
    study = trained_once(tmp_path)
    party = study.parties[0]
    assert "Nothing waits" in ok("party", "approve", party).out
    rewrite(party / "data.csv", with_cell("a", "0.5"))
    train(study)
    first = ok("party", "approve", party, "--show", "--json").json
    rewrite(party / "data.csv", with_cell("a", "0.75"))
    assert not first["approved"] and train(study).code == 3
    assert run("party", "approve", party, "--job", first["job"]).code == 2
    assert approve_everywhere(study) == [True, True]
    rewrite(party / "data.csv", with_cell("a", "0.5"))
    assert train(study).code == 3


def test_two_concurrent_jobs_cannot_both_take_the_last_weights(tmp_path, monkeypatch):
    study, check, both_checked = small(tmp_path), TrainingGate.check_model, threading.Barrier(4)
    assert train(study).code == 0
    monkeypatch.setattr(TrainingGate, "check_model", lambda *args: (check(*args), both_checked.wait(30)))
    with study.serving() as services, ThreadPoolExecutor() as pool:
        options = {"disclose": "kernel", "kernel": "linear"}
        jobs = [pool.submit(ppsvm.Study(study.coordinator).train, C=cost, **options) for cost in (2, 3)]
        assert any(isinstance(job.exception(), Refused) for job in jobs)
        assert all(tags(service).count("gram") <= 2 for service in services)


def test_nothing_is_released_unless_it_is_on_disk(tmp_path, monkeypatch):
    def fail(*_):
        raise BadInput("cannot write to its disk.", public=True)

    study = LocalStudy(tmp_path, patients(), parties=2)
    monkeypatch.setattr(Ledger, "store", fail)
    with study.serving() as services:
        assert "cannot write" in study.train(*QUICK).err and "summary/present" not in tags(services[0])


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:100],
        lambda text: json.dumps(hashed(json.loads(text) | {"version": 3})),
        lambda text: json.dumps(json.loads(text) | {"models": {}}),
    ],
    ids=["cut", "later", "weights removed"],
)
def test_a_damaged_or_later_ledger_refuses(tmp_path, damage):
    study = trained_once(tmp_path)
    path = study.parties[0] / "ledger" / "exact.json"
    path.write_text(damage(path.read_text()))
    refused = train(study)
    assert refused.code == 3 and "exact.json is damaged" in refused.err and str(tmp_path) not in refused.err
    assert "is damaged" in run("check", study.parties[0]).out


def flip_key(ledger):
    first, *rest = (ledger / "input.key").read_bytes()
    (ledger / "input.key").write_bytes(bytes([first ^ 1, *rest]))


@pytest.mark.parametrize(
    "lose",
    [shutil.rmtree, lambda ledger: (ledger / "input.key").unlink(), flip_key],
    ids=["all", "key", "a bit of the key"],
)
def test_a_lost_ledger_or_key_spares_no_approval_and_no_weight(tmp_path, lose):
    study = small(tmp_path)
    assert train(study).code == 0
    ok("party", "log", study.parties[0], "--rotate")
    lose(study.parties[0] / "ledger")
    assert ("next exact job waits" in ok("check", study.parties[0], "--disclose", "kernel").out) == (
        lose is shutil.rmtree
    )
    rewrite(study.parties[0] / "data.csv", with_cell("a", "17"))
    assert "party-1" in train(study).err
    assert approve_everywhere(study) == [True, True] and train(study).code == 0
    assert "party-1, party-2" in train(study, "--C", 2).err


def test_the_ledger_is_private_keyed_and_no_larger_for_more_rows(tmp_path):
    stored = []
    for folder, rows in ("a", 100), ("b", 100), ("c", 900):
        ledger = trained_once(tmp_path / folder, "vertical", patients(rows)[["a", "d", "label"]]).parties[0] / "ledger"
        assert {path.name: path.stat().st_mode & 0o077 for path in ledger.iterdir()} == {
            "budget.json": 0,
            "exact.json": 0,
            "input.key": 0,
            "scored.json": 0,
        }
        stored.append((ledger / "exact.json").read_text())
    one, other = (json.loads(text)["inputs"]["parties"] for text in stored[:2])
    assert len(set(map(len, stored))) == 1 and not set(one.values()) & set(other.values())


def test_no_digest_of_an_erased_row_is_kept(tmp_path):
    """With the table at hand, the digest of the table before would confirm a guess of the one row."""
    study = trained_once(tmp_path, auto_approve=True)
    earlier = Ledger(study.parties[0]).released().inputs.parties["party-1"]
    rewrite(study.parties[0] / "data.csv", lambda table: table[1:])
    assert train(study).code == 0
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and earlier.encode() in path.read_bytes()]
    assert "auto_approve in party.toml" in ok("party", "log", study.parties[0]).out
