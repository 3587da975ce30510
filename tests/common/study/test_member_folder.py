"""A member's folder and its models are closed to the machine's other users."""

import os
from pathlib import Path

import pytest

import ppsvm
from ppsvm_common.study.member_folder import protect_folder
from tests.ppsvm.noisy_models import as_private
from tests.support.daemons import running
from tests.support.enrolled import Enrolled, halves, ok
from tests.support.studies import LocalStudy, patients, run

MODEL, DRAFT = "0123456789abcdef.ppsvm", ".0123456789abcdef.rows.0123abcd.tmp"


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def modes(*paths):
    return {path.stat().st_mode & 0o7777 for path in paths}


def loosened(folder):
    """Make it as the last release left it, after a kill. Returns its models."""
    folder.chmod(0o755)
    models = [folder / "models" / MODEL, folder / "staged" / MODEL[:16] / "models" / MODEL]
    for model in models:
        model.parent.mkdir(parents=True, exist_ok=True)
        model.touch(0o644)
        model.with_name(DRAFT).touch()
    return models


def init(folder, table):
    patients(50).to_csv(table, index=False)
    return ok("party", "init", folder, "--name", "north", "--table", table, "--address", "127.0.0.1:7443")


def test_new_folders_and_their_models_are_closed_and_what_is_sent_is_not(tmp_path):
    study = Enrolled(tmp_path, halves(patients()))
    with study.serving():
        trained = study.train("--kernel", "linear", "--disclose", "exact-model", "--model", tmp_path / "copy")
    assert trained.code == 0 and "Other users" not in trained.err
    assert modes(study.coordinator, *study.parties) == {0o700}
    assert len(models := list(tmp_path.glob("*/models/*.ppsvm"))) == 3 and modes(*models, tmp_path / "copy") == {0o600}
    assert modes(study.file, *tmp_path.glob("*/*.card.toml")) == {0o644}

    # A noisy model is made to be passed on.
    ppsvm.TrainedModel(as_private(ppsvm.load_model(tmp_path / "copy").model)).save(tmp_path / "noisy")
    assert modes(tmp_path / "noisy") == {0o644}


def test_split_closes_each_members_folder_and_not_the_one_around_them(tmp_path):
    (tmp_path / "out" / "party-1").mkdir(parents=True)
    study = LocalStudy(tmp_path / "out", patients(50))
    assert modes(study.coordinator, *study.parties) == {0o700} and modes(tmp_path / "out") == {0o755}


@pytest.mark.parametrize("command", [["check"], ["train"], ["study", "answer"], ["study", "renew"]], ids=" ".join)
def test_a_coordinators_command_closes_an_old_folder_and_says_so_once(tmp_path, command):
    study = LocalStudy(tmp_path, patients(50), parties=2)
    models = loosened(study.coordinator)
    said = run(*command, study.coordinator).err
    assert "mode 0700" in said and "mode 0600" in said
    assert (modes(study.coordinator), modes(*models)) == ({0o700}, {0o600}) and not list(tmp_path.rglob(DRAFT))
    assert "Other users" not in run(*command, study.coordinator).err


def test_a_daemon_closes_an_old_folder_and_logs_it(tmp_path):
    party = LocalStudy(tmp_path, patients(50), parties=2).parties[0]
    models = loosened(party)
    with running([party]):
        assert (modes(party), modes(*models)) == ({0o700}, {0o600}) and not list(tmp_path.rglob(DRAFT))
    assert "mode 0700" in ok("party", "log", party).out


def test_a_folder_that_is_no_members_is_left_alone(tmp_path):
    tmp_path.chmod(0o755)
    assert [run(*command, tmp_path).code for command in (["train"], ["check"], ["party", "serve"])] == [2, 2, 2]
    assert modes(tmp_path) == {0o755}


def test_init_in_the_working_folder_closes_it_and_says_so(tmp_path, monkeypatch):
    tmp_path.chmod(0o755)
    monkeypatch.chdir(tmp_path)
    assert "mode 0700" in init(".", Path("table.csv")).err and modes(tmp_path) == {0o700}


@pytest.mark.parametrize(
    ("home", "mode", "why"),
    [(".", 0o755, "home folder"), ("me", 0o755, "home folder"), ("../me", 0o1777, "keep files")],
)
def test_a_home_or_a_shared_folder_keeps_its_mode(tmp_path, monkeypatch, home, mode, why):
    tmp_path.chmod(mode)
    monkeypatch.setenv("HOME", str(tmp_path / home))
    assert why in init(tmp_path, tmp_path / "table.csv").err
    assert (modes(tmp_path), modes(tmp_path / "key.pem")) == ({mode}, {0o600})


def test_another_users_folder_is_left_as_it_is(tmp_path, monkeypatch):
    models = loosened(tmp_path)
    monkeypatch.setattr(os, "geteuid", lambda: tmp_path.stat().st_uid + 1)
    assert ["another user" in notice for notice in protect_folder(tmp_path)] == [True, True]
    assert (modes(tmp_path), modes(*models)) == ({0o755}, {0o644}) and len(list(tmp_path.rglob(DRAFT))) == 2


def test_a_read_only_folder_still_opens(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(30, "Read-only file system")

    study = LocalStudy(tmp_path, patients(50))
    loosened(study.coordinator)
    monkeypatch.setattr(Path, "chmod", refuse)
    assert ["Read-only" in notice for notice in ppsvm.Study(study.coordinator).notices] == [True, True]
