"""Studies, cards, configs, logs and ledgers of version 1 mean what they did when they were written."""

import tomllib

import pytest

import ppsvm
from ppsvm_common.study.config import StudyConfig
from ppsvm_party.config import PartyConfig
from tests.stored.files import MODELS, PARTIES, STUDIES, V1, answered, renewed, unpacked
from tests.support.enrolled import edit, ok
from tests.support.studies import run

pytestmark = pytest.mark.parametrize("split", STUDIES)
LINEAR = ["--disclose", "kernel", "--kernel", "linear"]


def releases(study):
    return {path: path.read_bytes() for party in study.parties for path in party.glob("ledger/release-*")}


def edit_row(study, row):
    table = study.read(0)
    table.loc[row, "age"] += 1
    study.write(0, table)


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
    ok("party", "approve", root / "north")
    (added,) = ok("party", "log", root / "north", "--json").json["events"][logs["north"]["lines"] :]
    assert (added["event"], added["previous"]) == ("approved", logs["north"]["last_hash"])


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


def test_a_repeat_of_a_stored_job_is_not_charged_again(split, tmp_path):
    study = renewed(split, tmp_path)
    for party in study.parties:  # No allowance is left, so only a repeat can pass.
        edit(party / "party.toml", "min_rows_per_total_weight = 1.0", "min_rows_per_total_weight = 100.0")
    before = releases(study)
    with study.serving():
        for name, stored in MODELS.items():
            # Whether a feature map fits so few rows turns on their secret order.
            if name.startswith(split) and name not in ("vertical-shares-rbf", "vertical-shares-poly"):
                ppsvm.Study(study.coordinator).train(**stored["options"])
        other = study.train(*LINEAR, "--C", 2)
    assert other.code == 3 and "min_rows_per_total_weight" in other.err
    assert before and releases(study) == before


def test_one_edited_row_is_held_back(split, tmp_path):
    study = renewed(split, tmp_path)
    edit_row(study, 2)
    with study.serving():
        refused = study.train(*LINEAR)
    assert refused.code == 3 and "its rows differ from an earlier job's" in refused.err


def test_the_stored_approval_holds(split, tmp_path):
    study = renewed(split, tmp_path)
    before = releases(study)
    edit_row(study, 0)
    with study.serving():
        assert study.train(*LINEAR).code == 0
    assert releases(study) == before


def test_the_release_that_waits_can_be_approved(split, tmp_path):
    study, waiting = renewed(split, tmp_path), STUDIES[split]["waiting"]
    assert ok("party", "approve", study.parties[0], "--show", "--json").json.items() >= waiting.items()
    ok("party", "approve", study.parties[0], "--job", waiting["job"])
    edit_row(study, 1)
    with study.serving():
        assert study.train(*LINEAR).code == 0


def test_rows_scored_earlier_still_count(split, tmp_path):
    study = renewed(split, tmp_path)
    edit(study.parties[1] / "party.toml", "max_queries = 100000", "max_queries = 12")
    model = ppsvm.load_model(tmp_path / MODELS[f"{split}-kernel-private"]["file"])
    with study.serving(), pytest.raises(ppsvm.Refused, match=r"has used 1[28] of its max_queries"):
        answered(study, model.predict)
