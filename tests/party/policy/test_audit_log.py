"""A party's log tells what happened, shows tampering, and holds no cell or id."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from ppsvm_party.policy.audit_log import AuditLog
from tests.support.daemons import running
from tests.support.private_studies import blobs
from tests.support.studies import LocalStudy, patients, run, run_process

SECRET = "4O-Smithers"


@pytest.fixture
def log(tmp_path):
    (tmp_path / "party.toml").touch()
    log = AuditLog(tmp_path)
    for number in range(5):
        log.append("asked", sync=True, task=f"task {number}")
    return log


def test_it_tells_who_asked_for_what_and_what_came_of_it(tmp_path):
    study = LocalStudy(tmp_path, patients(), parties=2, allow="exact-model")
    with study.serving():
        assert study.train("--disclose", "kernel").code == 3
        job = study.train("--disclose", "exact-model", "--kernel", "linear").json["id"]
    events = run("party", "log", study.parties[0], "--job", job, "--json").json["events"]
    assert [event.get("tag", event["event"]) for event in events] == [
        *("asked", "job", "align/rows", "align/pooled", "align/positions", "align/inputs"),
        *("summary/present", "summary/sketch"),
        *("summary/names", "summary/sums", "summary/pooled", "bound/exceeded", "open/converged", "open/weights"),
        *("model/file", "stored", "finished"),
    ]
    weights = events[-4]
    assert (weights["step"], weights["to"]) == ("training on shares", "every member") and "weights" in weights["what"]
    assert events[0]["by"] == "coordinator" and "--disclose exact-model" in events[0]["task"]
    assert (weights["own_rows"], weights["pooled_rows"]) == (200, 400)
    assert any("refuses --disclose kernel" in run("party", "log", party).out for party in study.parties)


def test_it_shows_each_charge_before_the_sums_that_it_pays_for(tmp_path):
    study = LocalStudy(tmp_path, blobs(), parties=2, allow="model")
    with study.serving():
        job = study.train("--kernel", "linear").json["id"]
    events = run("party", "log", study.parties[0], "--job", job, "--json").json["events"]
    assert [event.get("tag") or event.get("purpose") or event["event"] for event in events] == [
        *("asked", "job", "align/rows", "align/pooled", "align/positions"),
        *("classes", "noisy/names", "noisy/level-counts"),
        *("encoding", "noisy/magnitudes", "noisy/moments", "noisy/spread", "noisy/clusters"),
        *("model", "noisy/lengths", "noisy/gradient", "noisy/confusion", "model/file", "stored", "finished"),
    ]
    assert "--disclose model" in events[0]["task"]


@pytest.mark.parametrize(
    "tamper",
    [
        lambda lines: [*lines[:2], lines[2].replace("task 2", "task 7"), *lines[3:]],
        lambda lines: lines[:2] + lines[3:],
        lambda lines: lines[1:],
        lambda lines: lines[:-1],
        lambda lines: [],
        lambda lines: [lines[1], lines[0], *lines[2:]],
        lambda lines: [*lines[:2], "junk\n", *lines[3:]],
    ],
    ids=["edited", "removed", "first removed", "last removed", "emptied", "swapped", "overwritten"],
)
def test_tampering_shows_even_after_more_is_written(log, tamper):
    assert "intact" in run("party", "log", log.party_folder).out
    log.path.write_text("".join(tamper(log.path.read_text().splitlines(keepends=True))))
    for _ in range(2):
        result = run("party", "log", log.party_folder)
        assert result.code == 2 and "does not verify" in result.err
        log.append("started", sync=True)


def test_a_line_cut_short_by_a_crash_is_no_break(log):
    with log.path.open("a") as file:
        file.write('{"version": 1, "ti')
    log.append("started")
    result = run("party", "log", log.party_folder)
    assert result.code == 0 and "chain of 6 lines" in result.out and "Line 6 is incomplete" in result.err


def test_writers_at_once_keep_one_chain(log):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: log.append("asked", sync=number % 20 == 0), range(200)))
    assert (len(log.read().events), log.read().fault) == (205, None)


def test_users_text_stays_text(log):
    log.append("failed", message='column "\x1b[2J\n2020 approved\u202e"')
    shown = run("party", "log", log.party_folder).out
    assert len(shown.splitlines()) == 7 and "\x1b" not in shown and "\u202e" not in shown


@pytest.mark.parametrize(
    ("mode", "place"), [("model", "sums.own_levels"), ("exact-model", "summarize._own_statistics")]
)
def test_an_internal_error_is_logged_by_place_and_not_by_its_words(tmp_path, monkeypatch, mode, place):
    study = LocalStudy(tmp_path, patients(), parties=2)
    monkeypatch.setattr(f"ppsvm_party.protocol.{place}", lambda *_: float(SECRET))
    with study.serving():
        result = study.train("--disclose", mode)
    shown = "".join(run("party", "log", party).out for party in study.parties)
    assert (
        result.code == 4 and "internal error" in result.err and "ValueError" in shown and "test_audit_log.py:" in shown
    )
    assert SECRET not in result.err + shown


def test_a_real_daemon_gives_the_line_of_a_fault_but_never_the_cell(tmp_path):
    study = LocalStudy(tmp_path, patients(), "vertical", parties=2)
    table = study.read(0).astype({"a": object})
    table.loc[7, "a"] = table.loc[[20, 30], "id"] = SECRET
    study.write(0, table)
    with running(study.parties):
        told = [study.train(), study.train("--drop", "a")]
    assert [result.code for result in told] == [2, 2] and not any("data.csv" in result.err for result in told)
    shown, errors = run("party", "log", study.parties[0]).out, (study.parties[0] / "daemon.err").read_text()
    assert "data.csv line 9" in shown and "data.csv line 32" in shown
    assert {"started", "table", "failed"} <= {json.loads(line)["event"] for line in errors.splitlines()}
    assert SECRET not in "".join([shown, errors, *(result.err for result in told)])


def test_a_table_that_cannot_be_read_is_reported_without_its_cells(tmp_path):
    study = LocalStudy(tmp_path, patients(), parties=2)
    (study.parties[0] / "data.csv").write_text(f"{SECRET},{SECRET},label\n1,2,a\n3,4,b\n")
    result = run_process("party", "serve", study.parties[0])
    assert result.code == 2 and "data.csv" in result.err and "two columns" in result.err and SECRET not in result.err
