"""A ledger of version 1 keeps its meaning, and loses the sketches that held rows."""

import itertools
import os
import shutil
import zipfile

import pytest

from ppsvm_common.errors import Refused
from ppsvm_common.study.job import Query
from ppsvm_common.study.policy import Policy
from ppsvm_party.policy.audit_log import AuditLog
from ppsvm_party.policy.ledger import Ledger
from ppsvm_party.policy.recovery import recover_records
from tests.stored.files import STUDIES, V1, renewed, unpacked
from tests.support.enrolled import edit, ok
from tests.support.studies import run

pytestmark = pytest.mark.parametrize("split", STUDIES)
LINEAR = ["--disclose", "kernel", "--kernel", "linear"]
# The sum over the models in north's ledger.
WEIGHTS = {"horizontal": 3 * 15, "vertical": 3 * 5 + 2 * 30}
NAMES = {"budget.json", "exact.json", "scored.json"}


def migrate(party):
    recover_records(party, Policy())


def names(party):
    return {path.name for path in (party / "ledger").iterdir()}


def test_the_first_exact_job_waits_once_and_the_weights_still_count(split, tmp_path):
    study = renewed(split, tmp_path)
    for party in study.parties:
        edit(party / "party.toml", "min_rows_per_total_weight = 1.0", "min_rows_per_total_weight = 3.0")
    with study.serving():
        assert "Nothing waits" in ok("party", "approve", study.parties[0]).out
        refused = study.train(*LINEAR)
        assert refused.code == 3 and "north, south" in refused.err and "exact results before" in refused.err
        shown = [ok("party", "approve", party).out for party in study.parties]
        assert f"up to {WEIGHTS[split]} of the 40 weights" in shown[0]
        assert study.train(*LINEAR).code == 0
    with study.serving():  # A later start migrates nothing.
        assert study.train(*LINEAR).code == 0
        assert "min_rows_per_total_weight" in study.train(*LINEAR, "--C", 2).err


def test_the_sketches_and_their_key_are_overwritten_and_gone(split, tmp_path):
    party = unpacked(split, tmp_path) / "north"
    (party / "ledger/.waiting.json.0a1b2c3d.tmp").write_bytes((party / "ledger/waiting.json").read_bytes())
    old = list((party / "ledger").iterdir())
    for path in old:  # A second name shows what is left on the disk.
        os.link(path, tmp_path / path.name)
    assert "can show rows" in run("check", party).out
    migrate(party)
    assert names(party) == NAMES and "can show rows" not in run("check", party).out
    assert {byte for path in old for byte in (tmp_path / path.name).read_bytes()} == {0}
    assert Ledger(party).released().model_dump(mode="json") == {
        "version": 2,
        "revision": 1,
        "inputs": None,
        "earlier_weights": WEIGHTS[split],
        "models": {},
        "approved": [],
        "migrated": True,
    }
    with zipfile.ZipFile(V1 / split / "north/ledger.zip") as stored:
        assert Ledger(party).key() != stored.read("key")


def test_a_crash_at_any_sync_loses_no_weight_and_counts_none_twice(split, tmp_path, monkeypatch):
    def crash_at(call):
        calls = itertools.count()

        def sync(_):
            if next(calls) == call:
                raise KeyboardInterrupt

        return sync

    for call in range(14):
        party = unpacked(split, tmp_path / str(call)) / "north"
        monkeypatch.setattr(os, "fsync", crash_at(call))
        with pytest.raises(KeyboardInterrupt):
            migrate(party)
        migrate(party)
        assert Ledger(party).released().weights == WEIGHTS[split] and names(party) == NAMES
        assert list(Ledger(party).scored().rows.values()) in ([12], [18])


def test_a_damaged_file_is_erased_too_and_the_log_says_so(split, tmp_path):
    party = unpacked(split, tmp_path) / "north"
    (party / "ledger/release-0.json").write_text('{"release": {"rows": {"cells": "AAAA')
    next(party.glob("ledger/scored-*.json")).write_text('{"version":1,"ro')
    migrate(party)
    assert list(Ledger(party).scored().rows.values()) == [100_000]
    assert names(party) == NAMES and AuditLog(party).read().events[-1]["unreadable_files"] == 1


def test_a_ledger_that_was_lost_before_the_upgrade_is_judged_by_the_models(split, tmp_path):
    party = unpacked(split, tmp_path) / "north"
    shutil.rmtree(party / "ledger")
    migrate(party)
    assert Ledger(party).released().inputs is None and Ledger(party).released().weights >= 2 * 5
    for model in party.glob("models/*.ppsvm"):
        with pytest.raises(Refused, match="has used 100,000"):
            Ledger(party).check_queries(Query(id=model.stem, model=model.stem, rows=1), 100_000)


def test_a_log_that_was_emptied_before_the_upgrade_takes_one_command_and_loses_no_count(split, tmp_path):
    party = unpacked(split, tmp_path) / "north"
    (scored,) = party.glob("ledger/scored-*.json")
    (party / "log.jsonl").write_text("")
    assert not ok("party", "log", party, "--acknowledge").err
    assert ok("party", "budget", party, "--json").json["spent_rho"] == 0
    assert Ledger(party).released().weights == WEIGHTS[split]
    query = Query(id="0" * 16, model=scored.stem.removeprefix("scored-"), rows=1)
    (party / "ledger/scored.json").unlink()
    assert Ledger(party).check_queries(query, 100) in (12, 18)


def test_the_budget_starts_at_zero_and_says_what_it_does_not_cover(split, tmp_path):
    party = unpacked(split, tmp_path) / "north"
    for _ in "before the migration", "after it":
        shown = ok("party", "budget", party, "--json").json
        assert (shown["spent_rho"], shown["left_epsilon"], shown["charges"]) == (0, 30, [])
        assert (shown["exact_before"], shown["exact_since"]) == (True, False)
        assert "Exact results were released before this folder had a budget" in ok("party", "budget", party).out
        migrate(party)
