import datetime
import json

import numpy as np
import pytest

from ppsvm_common.steps import Step
from ppsvm_common.study.job import PROTOCOL_VERSION
from ppsvm_coordinator.connection import Connection
from tests.support.enrolled import Enrolled, edit, halves, ok
from tests.support.studies import patients, run


def check(folder, *flags):
    """The exit code, and each finding's text by member, level and topic."""
    result = run("check", folder, "--json", *flags)
    report = json.loads(result.out)
    assert (report["exit_code"], report["ok"]) == (result.code, result.code == 0)
    found = {}
    for finding in report["findings"]:
        key = finding["member"], finding["level"], finding["topic"]
        found[key] = found.get(key, "") + finding["text"]
    return result.code, found


@pytest.fixture
def study(tmp_path):
    return Enrolled(tmp_path, halves(patients(60)))


def test_a_sound_study_passes_and_no_job_is_opened(study, monkeypatch):
    steps, call = [], Connection.call
    monkeypatch.setattr(
        Connection, "call", lambda self, step, **options: steps.append(step) or call(self, step, **options)
    )
    with study.serving():
        assert check(study.coordinator, "--disclose", "kernel") == (0, {})
        assert check(study.root / "north") == (0, {})
    assert steps == [Step.DESCRIBE, Step.DESCRIBE]


def test_every_problem_is_reported_at_once_by_party(tmp_path):
    tables = {name: patients(60, seed) for seed, name in enumerate(["north", "south", "east", "west"])}
    tables["north"] = tables["north"].astype({"a": object}).drop(columns="c")
    tables["north"].loc[41, "a"] = "4O"
    tables["south"].loc[[3, 4], "label"] = None
    tables["south"]["d"] = np.resize(["low", "high"], 60)
    tables["east"] = tables["east"][:9]
    study = Enrolled(tmp_path, tables)
    edit(tmp_path / "south/party.toml", '"kernel"', '"model"')
    edit(tmp_path / "east/study.toml", 'name = "hub"', 'name = "other"')
    with study.serving(*study.parties[:3]):
        code, found = check(study.coordinator, "--disclose", "kernel")
        shown = run("check", study.coordinator).out
        _, mended = check(study.coordinator, "--drop", "a,c", "--categorical", "d")
    assert code == 4
    expected = {
        ("north", "error", "columns"): ['"a" holds a cell that is not a usable number', 'has no column "c"'],
        ("south", "error", "labels"): ["no label in at least one row"],
        ("south", "error", "policy"): ["--disclose kernel"],
        ("east", "error", "policy"): ["min_rows = 10"],
        ("east", "error", "study"): ["in the name"],
        ("west", "error", "network"): ["nothing listens"],
        (None, "error", "columns"): ['"d" holds numbers at', "text at south"],
    }
    assert found.keys() == expected.keys()
    assert all(part in found[key] for key, parts in expected.items() for part in parts)
    assert not [key for key in mended if key[2] == "columns"]
    assert "north: not ready" in shown and "coordinator: ok" in shown
    assert not [secret for secret in ("4O", "line", ".csv") if secret in shown]


def test_a_party_sees_the_lines_and_cells_that_the_coordinator_does_not(tmp_path):
    frame = patients(60).astype({"a": object}).assign(id=[f"P{row}" for row in range(60)])
    frame.loc[41, ["a", "id"]] = ["4O", "P7"]
    floats = frame[["b"]].assign(id=np.arange(700.0, 760))
    study = Enrolled(tmp_path, {"north": frame[["id", "a", "label"]], "south": floats}, "vertical")
    with study.serving():
        code, found = check(study.coordinator)
    assert code == 2
    assert "repeats an earlier id." in found["north", "error", "ids"]
    assert "look like floats" in found["south", "warning", "ids"]
    assert not [secret for secret in ("P7", "4O", "line", "700", ".csv") if secret in str(found)]

    code, found = check(tmp_path / "north")
    assert code == 2
    assert "in 1 of 60 rows" in found["north", "error", "ids"]
    assert 'line 43 holds "P7", as does line 9' in found["north", "error", "ids"]
    assert 'line 43 holds "4O"' in found["north", "error", "columns"]
    code, found = check(tmp_path / "south")
    assert code == 0
    assert '"700.0"' in found["south", "warning", "ids"] and "not serving" in found["south", "warning", "network"]


def test_each_of_a_partys_files_is_judged_though_another_is_at_fault(study):
    north = study.root / "north"
    (north / "key.pem").chmod(0o644)
    (study.root / "north-0.csv").unlink()
    code, found = check(north)
    assert code == 2 and [key[1:] for key in found] == [("error", "certificate"), ("error", "files")]
    (north / "study.toml").unlink()
    edit(north / "party.toml", "allow", "alow")
    assert {key[2] for key in check(north)[1]} == {"certificate", "files", "study"}


def test_a_missing_label_or_id_column_is_found(tmp_path):
    frame = patients(60).assign(id=range(60))
    study = Enrolled(tmp_path, {"north": frame[["id", "a"]], "south": frame[["b"]]}, "vertical")
    with study.serving():
        code, found = check(study.coordinator)
    assert (code, set(found)) == (2, {("south", "error", "ids"), (None, "error", "labels")})


def test_a_label_of_many_quantities_is_no_fault(tmp_path):
    frame = patients(2400)
    assert check(Enrolled(tmp_path, halves(frame.assign(label=frame.a))).root / "north")[0] == 0


def test_another_protocol_version_is_named(study, monkeypatch):
    monkeypatch.setattr("ppsvm_coordinator.connection.PROTOCOL_VERSION", PROTOCOL_VERSION + 1)
    with study.serving():
        code, found = check(study.coordinator)
    text = found["south", "error", "version"]
    assert code == 2 and f"version {PROTOCOL_VERSION} " in text and f"version {PROTOCOL_VERSION + 1}" in text


def test_a_party_is_dialled_by_name_or_ip_address_and_swapped_addresses_are_named(study):
    north, south = (party.address for party in study.study.parties)
    edit(study.file, south, south.replace("127.0.0.1", "localhost"))
    with study.serving() as services:
        assert study.train("--disclose", "kernel").json["rows"] == 60
        edit(study.file, south.replace("127.0.0.1", "localhost"), "SOUTH")
        edit(study.file, north, south)
        edit(study.file, "SOUTH", north)
        code, found = check(study.coordinator)
        refused = study.train()
        assert not any(service.jobs for service in services)
    assert code == refused.code == 4
    assert all("not the pinned one" in found[name, "error", "network"] for name in ("north", "south"))
    assert "not the pinned one" in refused.err


@pytest.mark.parametrize("name", ["south", "coordinator"])
@pytest.mark.parametrize(("starts", "ends", "named"), [(-700, -1, -1), (1, 700, 1)])
def test_a_certificate_out_of_date_is_named_with_its_date_before_connecting(study, name, starts, ends, named):
    study.date_certificate(name, starts, ends)
    member = next(member for member in study.study.members if member.name == name)
    date = f"{member.expires + datetime.timedelta(days=named - ends):%Y-%m-%d}"
    for folder in study.coordinator, study.root / "north":
        _, found = check(folder)
        assert date in found[name, "error", "certificate"]
        assert ("south", "error", "network") not in found
    for refused in study.train(), run("party", "serve", study.root / "north"), study.join("north"):
        assert refused.code == 2 and f"{name}: its certificate" in refused.err and date in refused.err


def test_a_new_certificate_is_backdated_and_one_near_expiry_is_a_warning(study):
    for member in study.study.members:
        member.check_dates(datetime.datetime.now(datetime.UTC) - datetime.timedelta(hours=23))
    study.date_certificate("south", -700, 10)
    with study.serving():
        code, found = check(study.coordinator)
        assert "ppsvm study renew" in ok("check", study.root / "south").out
    assert (code, list(found)) == (0, [("south", "warning", "certificate")])
