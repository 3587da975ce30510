"""Studies, cards, configs, logs and counts of scored rows of version 1 mean what they did when they were written."""

import tomllib

import pytest

import ppsvm
from ppsvm_common.study.config import StudyConfig
from ppsvm_party.config import PartyConfig
from ppsvm_party.server.service import PartyService
from ppsvm_party.site import Site
from tests.stored.files import MODELS, PARTIES, STUDIES, V1, answered, renewed, unpacked
from tests.support.enrolled import edit, ok
from tests.support.studies import run

pytestmark = pytest.mark.parametrize("split", STUDIES)


def test_the_study_has_the_same_fingerprint_and_digests(split, tmp_path):
    root, stored = unpacked(split, tmp_path), STUDIES[split]
    for member in "coordinator", *PARTIES:
        assert ok("study", "show", root / member, "--json").json["fingerprint"] == stored["short_fingerprint"]
        study = StudyConfig.read_toml(root / member / "study.toml")
        assert (study.fingerprint(), study.digests()) == (stored["fingerprint"], stored["terms"])


def test_the_config_keeps_every_setting(split):
    path = V1 / split / "north/party.toml"
    assert PartyConfig.read_toml(path).model_dump(mode="json").items() >= tomllib.loads(path.read_text()).items()


def test_the_card_is_read(split, tmp_path):
    """Before a party has joined, renewal starts from its card. Unlike enrolment, it takes one that has expired."""
    party = unpacked(split, tmp_path) / "north"
    (party / "study.toml").unlink()
    before = tomllib.loads((party / "north.card.toml").read_text())["party"]
    ok("study", "renew", party)
    after = tomllib.loads((party / "north.card.toml").read_text())["party"]
    assert (after["name"], after["address"]) == ("north", before["address"])
    assert after["certificate"] != before["certificate"]


def test_the_log_verifies_and_goes_on(split, tmp_path):
    root, logs = unpacked(split, tmp_path), STUDIES[split]["logs"]
    for name in PARTIES:
        log = ok("party", "log", root / name, "--json").json
        assert {"lines": len(log["events"]), "last_hash": log["last_hash"]} == logs[name]
    PartyService(Site.open(renewed(split, tmp_path / "again").parties[0]))
    root = tmp_path / "again" / split
    (added,) = ok("party", "log", root / "north", "--json").json["events"][logs["north"]["lines"] :]
    assert (added["event"], added["previous"]) == ("migrated", logs["north"]["last_hash"])


@pytest.mark.parametrize(
    "alter",
    [
        lambda lines: [lines[0].replace(b"Describe", b"Align"), *lines[1:]],
        lambda lines: lines[:3] + lines[4:],
        lambda lines: lines[:3],
    ],
    ids=["edited", "line removed", "cut short"],
)
def test_an_altered_log_does_not_verify(split, tmp_path, alter):
    path = unpacked(split, tmp_path) / "north/log.jsonl"
    path.write_bytes(b"".join(alter(path.read_bytes().splitlines(keepends=True))))
    result = run("party", "log", path.parent)
    assert result.code == 2 and "does not verify" in result.err


def test_rows_scored_earlier_still_count(split, tmp_path):
    study = renewed(split, tmp_path)
    edit(study.parties[1] / "party.toml", "max_queries = 100000", "max_queries = 12")
    model = ppsvm.load_model(tmp_path / MODELS[f"{split}-kernel-private"]["file"])
    with study.serving(), pytest.raises(ppsvm.Refused, match=r"has used 1[28] of its max_queries"):
        answered(study, model.predict)
