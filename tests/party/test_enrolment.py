import io
import re
import shutil
import stat
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from ppsvm import cli
from ppsvm_common.study import enrolment
from ppsvm_common.study.config import Membership
from tests.support.enrolled import Enrolled, edit, halves, ok
from tests.support.studies import patients, run

LINEAR = ["--disclose", "kernel", "--kernel", "linear"]


@pytest.fixture
def invited(tmp_path):
    return Enrolled(tmp_path, halves(patients(120)), allow="model", joined=False)


@pytest.fixture
def study(tmp_path):
    return Enrolled(tmp_path, halves(patients(120)))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_defaults_are_loopback_and_no_kernel_and_only_public_files_travel(tmp_path):
    (tmp_path / "t.csv").write_text("a,label\n1,x\n")
    made = ok("party", "init", tmp_path / "north", "--table", tmp_path / "t.csv", "--address", "north.example.org:9000")
    config = tomllib.loads((tmp_path / "north/party.toml").read_text())
    assert (config["listen"], config["allow"]) == ("127.0.0.1:9000", "model")
    assert "loopback only" in made.err
    card = (tmp_path / "north/north.card.toml").read_text()
    assert tomllib.loads(card)["version"] == 1
    assert "PRIVATE" not in card and "t.csv" not in card


def test_every_key_is_private_and_an_open_one_is_refused(study):
    ok("study", "renew", study.root / "north")
    ok("study", "renew", study.coordinator)
    keys = [path for path, data in contents(study.root).items() if b"PRIVATE KEY" in data]
    assert len(keys) == 5
    assert {stat.S_IMODE(key.stat().st_mode) for key in keys} == {0o600}
    for folder, command in [(study.root / "south", ["party", "serve"]), (study.coordinator, ["train"])]:
        (folder / "key.pem").chmod(0o640)
        refused = run(*command, folder)
        assert refused.code == 2 and "chmod 600" in refused.err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--address", "north"], "HOST:PORT"),
        (["--address", "north:70000"], "HOST:PORT"),
        (["--listen", "everywhere"], "HOST:PORT"),
        (["--name", "../north"], "not a member's name"),
        (["--name", "n" * 100], "not a member's name"),
        (["--table", "absent.csv"], "absent.csv"),
    ],
)
def test_a_bad_init_writes_nothing(tmp_path, flags, cause):
    (tmp_path / "t.csv").write_text("a,label\n1,x\n")
    result = run("party", "init", tmp_path / "north", "--table", tmp_path / "t.csv", "--address", "localhost:9", *flags)
    assert result.code == 2 and cause in result.err
    assert not (tmp_path / "north").exists()


def test_no_command_overwrites_a_member(study):
    before, cards = contents(study.root), list(study.root.glob("*/*.card.toml"))
    for folder in study.root / "north", study.coordinator:
        assert run("party", "init", folder, "--table", study.root / "north-0.csv", "--address", "localhost:9").code == 2
        assert run("study", "create", folder, *cards, "--split", "vertical").code == 2
    assert run("study", "join", study.coordinator, study.file, "--fingerprint", study.fingerprint).code == 2
    for refused, cause in [
        (run("study", "add", study.coordinator, cards[0]), "already has"),
        (run("study", "drop", study.coordinator, "north"), "two parties"),
        (run("study", "drop", study.coordinator, "west"), "no party west"),
        (run("study", "drop", study.root / "north", "south"), "not the coordinator's"),
    ]:
        assert refused.code == 2 and cause in refused.err
    assert contents(study.root) == before


@pytest.mark.parametrize(
    ("old", "new", "flags", "cause"),
    [
        ("version = 1", "version = 2", [], "version"),
        ("version = 1", "", [], "version"),
        ("CERTIFICATE", "LETTER", [], "not a PEM certificate"),
        ('name = "north"', 'name = "South"', [], "same name"),
        ('name = "north"', 'name = "coordinator"', [], "same name"),
        ("", "", ["--label", "ID"], "also the id column"),
        ("", "", ["--label", "y", "--group", "a=1,2", "--group", "b=2.0"], "in two groups"),
        ("", "", ["--label", "y", "--group", "a=1", "--group", "a=2"], "same name"),
        ("", "", ["--group", "0"], "need a label"),
    ],
)
def test_a_bad_card_or_term_makes_no_study(invited, old, new, flags, cause):
    edit(invited.root / "north/north.card.toml", old, new)
    cards = invited.root.glob("*/*.card.toml")
    result = run("study", "create", invited.root / "other", *cards, "--split", "vertical", *flags)
    assert result.code == 2 and cause in result.err
    assert not (invited.root / "other").exists()


def test_a_card_survives_email(invited):
    card = invited.root / "north/north.card.toml"
    card.write_bytes(b"\xef\xbb\xbf" + card.read_bytes().replace(b"\n", b"\r\n"))
    ok("study", "replace", invited.coordinator, card)
    fingerprint = invited.fingerprint
    invited.file.write_bytes(invited.file.read_bytes().replace(b"\n", b"\r\n"))
    assert invited.join("north", fingerprint).code == 0


def test_joining_shows_the_consent_and_asks_for_a_fingerprint_that_it_does_not_show(invited, monkeypatch):
    fingerprint = invited.fingerprint
    assert re.fullmatch(r"([A-Z2-7]{4}-){7}[A-Z2-7]{4}", fingerprint)
    monkeypatch.setattr("sys.stdin", io.StringIO(""))
    asked = run("study", "join", invited.root / "north", invited.file)
    assert asked.code == 2 and not (invited.root / "north/study.toml").exists()
    assert fingerprint not in asked.out + asked.err
    assert "Who learns what" in asked.err and "dp_epsilon = 30 and dp_delta = 1e-06" in asked.err
    assert "REBUILD" not in asked.err

    edit(invited.root / "north/party.toml", 'allow = "model"', 'allow = "kernel"')
    monkeypatch.setattr("sys.stdin", io.StringIO(fingerprint.lower().replace("-", " ").replace("o", "0") + "\n"))
    assert "REBUILD" in ok("study", "join", invited.root / "north", invited.file).err
    assert Membership.load(invited.root / "north").study == invited.study


def test_no_part_of_a_fingerprint_will_do(invited):
    fingerprint = invited.fingerprint
    for heard in fingerprint[:-1], fingerprint[:-1] + ("A" if fingerprint[-1] != "A" else "B"), "-":
        assert invited.join("north", heard).code == 2
    assert not (invited.root / "north/study.toml").exists()


@pytest.mark.parametrize(("old", "new"), [('"horizontal"', '"vertical"'), ('label = "label"', 'label = "a"')])
def test_a_study_that_was_changed_on_the_way_is_not_joined(invited, old, new):
    fingerprint = invited.fingerprint
    edit(invited.file, old, new)
    refused = invited.join("north", fingerprint)
    assert refused.code == 2 and "does not match" in refused.err


def test_a_swapped_card_is_noticed_by_its_owner_and_by_the_others(invited):
    fingerprint, other = invited.fingerprint, invited.root / "other"
    ok("party", "init", other, "--name", "south", "--table", invited.root / "south-0.csv", "--address", "localhost:9")
    ok("study", "replace", invited.coordinator, other / "south.card.toml")
    assert "changed on the way" in invited.join("south").err
    assert "does not match" in invited.join("north", fingerprint).err
    assert not list(invited.root.glob("*th/study.toml"))


def test_new_certificates_retire_the_old_keys_and_stored_models_still_score(study):
    north = study.root / "north"
    with study.serving():
        model = study.train("--disclose", "kernel").json["id"]
        before = score_through_study(study, model)
        old_keys = [(folder / "key.pem").read_bytes() for folder in (north, study.coordinator)]
        ok("study", "renew", north)
        ok("check", study.coordinator)  # The old key still serves.
        shutil.copytree(study.coordinator, study.root / "old-hub")
        ok("study", "replace", study.coordinator, north / "north.card.toml")
        assert "not the pinned one" in run("check", study.coordinator).out
    ok("study", "renew", study.coordinator)
    assert "coordinator has a new certificate; north has a new certificate" in study.join("south").err
    study.join_all()
    with study.serving():
        pd.testing.assert_frame_equal(score_through_study(study, model), before, atol=1e-6)
        assert run("train", study.root / "old-hub", *LINEAR).code == 4
    for folder, key in zip((north, study.coordinator), old_keys, strict=True):
        assert (folder / "key.pem").read_bytes() != key
        assert key in contents(folder / "earlier").values()


def ask(study, model):
    """The exit code of north's "predict", while the coordinator answers."""
    stored, table, scores = (study.root / name for name in (f"north/models/{model}.ppsvm", "north-0.csv", "scores.csv"))
    with ThreadPoolExecutor(1) as pool:
        submitted = pool.submit(cli.run, ["predict", str(stored), str(table), "--scores", str(scores), "--wait", "30"])
        while not submitted.done():
            cli.run(["study", "answer", str(study.coordinator)])
    return submitted.result()


def score_through_study(study, model):
    assert ask(study, model) == 0
    return pd.read_csv(study.root / "scores.csv")


def test_an_expired_certificate_is_replaced(study):
    study.date_certificate("north", -700, -1)
    study.date_certificate("coordinator", -700, -1)
    ok("study", "renew", study.root / "north")
    ok("study", "renew", study.root / "north")
    ok("study", "replace", study.coordinator, study.root / "north/north.card.toml")
    ok("study", "renew", study.coordinator)
    study.join_all()
    with study.serving():
        ok("check", study.coordinator)


@pytest.mark.parametrize("name", ["north", "hub"])
def test_a_crash_between_the_study_and_the_key_is_mended_by_a_rerun(study, monkeypatch, name):
    command = ["study", "renew", study.coordinator]
    if name == "north":
        ok("study", "renew", study.root / name)
        ok("study", "replace", study.coordinator, study.root / "north/north.card.toml")
        command = ["study", "join", study.root / name, study.file, "--fingerprint", study.fingerprint]

    def crash(path):
        if path.name == "key.pem":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(enrolment, "keep_copy", crash)
        assert run(*command).code == 130
    ok(*command)
    assert Membership.load(study.root / name).me in study.study.members


def test_a_party_is_added_and_another_dropped(study, capsys):
    with study.serving():
        first = study.train(*LINEAR).json
        private = study.train("--disclose", "kernel").json["id"]
    ok("study", "add", study.coordinator, study.init("east", patients(50, seed=1)))
    assert study.join("east").code == 0
    with study.serving():
        stale = study.train()
        assert stale.code == 3 and "differs" in stale.err
    assert "east is added" in study.join("north").err
    study.join_all()
    with study.serving():
        assert study.train("--kernel", "linear").json["rows"] == 170
        assert ask(study, private) == 2
    assert "Train again" in capsys.readouterr().err

    ok("study", "drop", study.coordinator, "south")
    assert study.join("south").code == 2
    study.join_all()
    with study.serving():
        assert study.train("--kernel", "linear").json["rows"] == 110
    for member in "hub", "north", "south":
        stored = study.root / member / f"models/{first['id']}.ppsvm"
        assert ok("predict", stored, study.root / "north-0.csv", "--json").json["accuracy"] > 0.7


def test_one_file_is_not_taken_as_two_tables(tmp_path):
    patients(50).to_csv(table := tmp_path / "all.csv", index=False)
    (link := tmp_path / "latest.csv").symlink_to(table)
    result = run("party", "init", tmp_path / "north", "--address", "127.0.0.1:7443", "--table", table, "--table", link)
    assert result.code == 2 and "twice" in result.err and not (tmp_path / "north").exists()
