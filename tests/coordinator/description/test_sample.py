"""A local table's description, and made-up tables."""

import numpy as np
import pandas as pd
import pytest

import ppsvm
from tests.support.enrolled import ok
from tests.support.private_studies import blobs, enrol
from tests.support.studies import patients, run

DICTIONARY = """
columns.a = { kind = "ignored" }
columns.c = { kind = "ignored" }
columns.b = { range = [-50, 150], unit = "mm" }
columns.e = { range = [0, 2000000] }
columns.came = { kind = "date" }
columns.left = { kind = "ignored" }
columns.code = { kind = "ignored" }
columns.smoker = { levels = ["yes", "no"] }
columns.label = { classes = ["fair", "good", "poor"] }
derived.size = { log = "a", plus = 10 }
derived.share = { ratio = ["c", "e"] }
derived.stay = { days = ["came", "left"] }
derived.chapter = { prefix = "code", length = 1 }
cohort.d = { above = -8 }
cohort.smoker = { one_of = ["yes"] }
"""


@pytest.fixture
def table(tmp_path):
    random, frame = np.random.default_rng(0), patients(1000, classes=3)
    frame["came"] = np.datetime64("2021-01-01") + random.integers(365, size=1000)
    frame["left"] = frame.came + pd.to_timedelta(random.integers(10, 30, 1000), "D")
    frame["code"] = random.choice(["A10", "A27", "K55"], 1000)
    frame["ward"] = frame.ward.replace("north", "=north")
    frame.to_csv(tmp_path / "t.csv", index=False)
    return frame, tmp_path / "t.csv"


def test_a_local_table_is_described_exactly(table):
    frame, path = table
    found = ok("describe", path, "--label", "label", "--json").json
    b, ward = found["columns"]["b"], found["columns"]["ward"]
    expected = [frame.b.mean(), frame.b.std(ddof=0), frame.b.isna().mean()]
    assert [b[name]["value"] for name in ("mean", "deviation", "missing")] == pytest.approx(expected)
    assert ward["other"]["value"] == 0.003 and ward["missing"]["value"] == 0 and found["privacy"] is None
    assert {name: each["value"] for name, each in found["label"]["counts"].items()} == dict(frame.label.value_counts())
    assert str(frame.came.mean().date()) in ok("describe", path).out
    quantity = ok("describe", path, "--label", "b", "--type", "one-class", "--json").json
    assert quantity["label"] is None and "b" not in quantity["columns"]
    quantity = ok("describe", path, "--label", "d", "--type", "epsilon-svr", "--json").json
    assert quantity["label"]["mean"]["value"] == pytest.approx(frame.d.mean())


def test_a_sample_is_read_by_the_dictionary_and_has_the_same_figures(table, tmp_path):
    (tmp_path / "d.toml").write_text(DICTIONARY)
    out, roles = tmp_path / "m.csv", ["--label", "label", "--group", "bad=poor", "--dictionary", tmp_path / "d.toml"]
    real = ok("describe", table[1], *roles, "--sample", 4000, "--out", out, "--json").json
    made, again = pd.read_csv(out), ok("describe", out, *roles, "--json").json
    assert made.id.str.startswith("MADE-UP-").all() and "'=north" in set(made.ward) and (made.b.dropna() % 1 == 0).all()
    assert again["rows"]["value"] == 4000 and again["columns"].keys() == real["columns"].keys()
    for name in "b", "came", "size", "share", "stay":
        one, other = real["columns"][name], again["columns"][name]
        for figure in "mean", "deviation":
            assert other[figure]["value"] == pytest.approx(one[figure]["value"], abs=one["deviation"]["value"] / 10)
        assert other["missing"]["value"] == pytest.approx(one["missing"]["value"], abs=0.02)
    for one, other in (real["label"], again["label"]), (real["columns"]["chapter"], again["columns"]["chapter"]):
        assert all(other["shares"][level] == pytest.approx(each, abs=0.001) for level, each in one["shares"].items())
    assert "b (mm)" in ok("describe", out, *roles).out
    ok("describe", table[1], *roles, "--drop", "b", "--sample", 200, "--out", out)
    assert ok("fit", out, *roles, "--json").json["classes"].keys() == {"bad", "rest"}


def test_codes_that_look_like_numbers_stay_codes(tmp_path):
    codes = ["250.01", "428", "414"] * 30 + [f"V{code}" for code in range(10)] * 3
    patients(120).assign(finding=codes).to_csv(tmp_path / "t.csv", index=False)
    ok("describe", tmp_path / "t.csv", "--label", "label", "--sample", 200, "--out", tmp_path / "m.csv")
    levels = ok("describe", tmp_path / "m.csv", "--json").json["columns"]["finding"]["shares"]
    assert [levels[code]["value"] for code in codes[:3]] == [0.25] * 3 and "RARE1" in levels


def test_a_private_sample_keeps_correlations_but_not_the_labels(tmp_path):
    frame = blobs(20_000).assign(x3=lambda frame: 50 + 3 * frame.x2 + frame.x3)
    study = enrol(tmp_path, frame)
    with study.serving():
        description = ppsvm.Study(study.coordinator).describe(dp_epsilon=20)
    made = pd.DataFrame(description.sample(5000))
    population = description.kept.population
    covariance = population.covariance + np.cov(population.centres.T, aweights=population.fractions, ddof=0)
    released = covariance[2, 3] / np.sqrt(covariance[2, 2] * covariance[3, 3])
    assert released > 0.5 and made.x2.corr(made.x3) == pytest.approx(released, abs=0.08)
    assert abs(made.x0.corr(made.label == "k0")) < 0.1
    assert made.x3.mean() == pytest.approx(frame.x3.mean(), abs=0.5)
    assert ppsvm.fit(description.sample(100), "label").header.summary.classes == ("k0", "k1")


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--sample", 10**12], "from 1 to 1,000,000 rows"),
        (["--sample", 0], "from 1 to"),
        (["--sample", 5, "--out", "t.csv"], "named twice"),
        (["--sample", 5, "--out", "other.csv"], "is not a made-up table"),
        (["--sample", 5, "--out", "m.xlsx"], "written as CSV"),
        (["--sample", 5, "--seed", -1], "seed"),
        (["--out", "m.csv"], "needs --sample"),
        (["--dp-epsilon", 3], "is for a study"),
        (["--column", "nothing"], "does not have"),
    ],
)
def test_refusals_write_nothing(table, tmp_path, monkeypatch, flags, reason):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.csv").write_text("id,a\n1,2\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = run("describe", "t.csv", "--label", "label", *flags)
    assert result.code == 2 and reason in result.err
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}
