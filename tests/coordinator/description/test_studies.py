"""Descriptions of real studies, against pandas."""

import numpy as np
import pandas as pd
import pytest

import ppsvm
from ppsvm_party.policy.audit_log import AuditLog
from tests.support.charges import charges, spent_rho
from tests.support.enrolled import Enrolled, ok
from tests.support.private_studies import blobs, enrol
from tests.support.studies import PARTITIONS, patients, run

CLEAR = 6.5  # Deviations. Of a thousand figures, one strays so far in under one run in ten million.


def errors(column, cells, truth):
    """Pair each of a column's figures with what pandas finds."""
    truth = truth.replace({"yes": "True", "no": "False"})
    pairs = {"missing": (cells.missing, truth.isna().mean())}
    pairs |= {level: (share, (truth == level).mean()) for level, share in cells.shares.items()}
    if column.kind != "category":
        truth = truth.clip(column.window.low, column.window.high) if column.window else truth
        pairs |= {"mean": (cells.mean, truth.mean()), "deviation": (cells.deviation, truth.std(ddof=0))}
    return {name: (figure.value - true, figure.noise) for name, (figure, true) in pairs.items() if figure}


def assert_describes(description, sites):
    frames = {None: pd.concat(sites.values())} | {site: sites[site] for site in description.sites}
    for name, column in (description.columns | {"label": description.label}).items():
        assert column.shares or column.mean
        for site, frame in frames.items():
            for what, (error, noise) in errors(column, column.sites.get(site, column), frame[name]).items():
                # Near zero, a root's error has a longer tail.
                assert abs(error) <= CLEAR * (1 + (what == "deviation")) * noise + 1e-6, (name, site, what)


def dealt(frame, sites):
    return {f"s{at}": frame[at::sites].copy() for at in range(sites)}


@pytest.mark.parametrize("partition", PARTITIONS)
def test_it_matches_pandas_and_pays_for_the_next_jobs_encoding(tmp_path, partition):
    frame = patients(3000)
    study = enrol(tmp_path, frame, partition)
    with study.serving():
        description = ppsvm.Study(study.coordinator).describe()
        assert [spent_rho(party) for party in study.parties] == pytest.approx([description.privacy.rho] * 2)
        (bought,) = study.coordinator.glob("figures/*")
        model = study.train("--kernel", "linear", "--dp-epsilon", 3).json["id"]
    assert_describes(description, {"site-0": frame[:1500], "site-1": frame[1500:]})
    assert list(study.coordinator.glob("figures/*")) == [bought]
    events = AuditLog(study.parties[0]).read().events
    assert not [each for each in events if each.get("job") == model and each.get("tag") == "noisy/magnitudes"]
    assert not description.notes
    assert bool(description.sites) == (partition == "horizontal") == ("by site" in str(description))
    if partition == "vertical":
        assert description.columns["b"].holders == ("site-1",) and "held by" in str(description)


@pytest.mark.parametrize("sites", [3, 7])
def test_the_stated_noise_is_the_errors_own(tmp_path, sites):
    tables = dealt(blobs(7000, columns=40, apart=0), sites)
    study, scaled = Enrolled(tmp_path, tables, allow=None), {"pooled": [], "by site": []}
    with study.serving():
        for _ in range(4):
            description = ppsvm.Study(study.coordinator).describe(again=True)
            for name, column in description.columns.items():
                parts = [("by site", column.sites[site], frame) for site, frame in tables.items()]
                for where, cells, frame in [*parts, ("pooled", column, pd.concat(tables.values()))]:
                    scaled[where] += [np.divide(*errors(column, cells, frame[name])["mean"])]
    for each in scaled.values():
        assert abs(np.sqrt(np.mean(np.square(each))) - 1) < 5.5 / np.sqrt(2 * len(each))
    # The total of many sites would have more.
    noise = description.label.counts["k0"].noise / description.label.sites["s0"].counts["k0"].noise
    assert noise == pytest.approx(3**0.5) if sites == 3 else noise < 0.75 * 7**0.5
    assert ("x0 mean" in "\n".join(description.lines(["x0"]))) and ("x0 mean" in str(description)) == (sites == 3)


def test_notes_name_the_site_that_differs(tmp_path):
    random, frame = np.random.default_rng(0), patients(24_000)
    frame["dose"] = random.exponential(10, len(frame))
    frame["remark"] = random.integers(4000, size=len(frame)).astype(str) + np.full(len(frame), " and so on", object)
    sites = dealt(frame, 4)
    sites["s0"]["b"], sites["s1"]["d"] = np.nan, -7.0
    sites["s2"]["dose"] /= 10
    sites["s2"]["ward"] = sites["s2"].ward.str[0]
    sites["s3"].loc[sites["s3"].index[:4000], "label"] = "fair"
    study = Enrolled(tmp_path, sites, allow=None)
    with study.serving():
        notes = ok("describe", study.coordinator, "--keep", "remark", "--dp-epsilon", 20, "--json").json["notes"]
    expected = [
        ('The class "good"', "s3 ("),
        ('"b" is mostly missing', "s0 ("),
        ('"d" hardly varies', "s1 ("),
        ('"ward" has levels', "s2 ("),
        ('"dose" has a mean', "s2 ("),
        ("Many rows have levels too rare", '"remark"'),
    ]
    assert len(notes) == len(expected), notes
    for note, (start, part) in zip(notes, expected, strict=True):
        assert note.startswith(start) and part in note


@pytest.mark.parametrize("partition", PARTITIONS)
def test_a_quantity(tmp_path, partition):
    frame = patients(3000).assign(label=lambda frame: 100 + 10 * frame.a)
    study = enrol(tmp_path, frame, partition)
    with study.serving():
        description = ppsvm.Study(study.coordinator).describe(type="epsilon-svr")
    assert_describes(description, {"site-0": frame[:1500], "site-1": frame[1500:]})
    assert np.std(description.sample(2000)["label"]) == pytest.approx(description.label.deviation.value, rel=0.1)


@pytest.mark.parametrize("formulation", ["c-svc", "epsilon-svr"])
def test_a_cohort_of_some_parties(tmp_path, formulation):
    frame = patients(9000)
    sites = dealt(frame if formulation == "c-svc" else frame.assign(label=100 + 10 * frame.a), 3)
    (tmp_path / "d.toml").write_text("cohort.d = { above = -8 }\n")
    study = Enrolled(tmp_path, sites, "horizontal", "--dictionary", tmp_path / "d.toml", allow=None)
    with study.serving():
        description = ppsvm.Study(study.coordinator).describe(type=formulation, parties=["s0", "s2"], dp_epsilon=8)
    cohorts = {name: sites[name].query("d > -8") for name in ("s0", "s2")}
    assert_describes(description, cohorts)
    for name, rows in description.sites.items():
        assert rows.noise and abs(rows.value - len(cohorts[name])) < CLEAR * rows.noise
    assert description.privacy.epsilon <= 8.001 and not charges(tmp_path / "s1")


def test_a_tiny_site_is_said_to_be_mostly_noise(tmp_path):
    frame = patients(3000)
    study = Enrolled(tmp_path, {"large": frame[20:], "tiny": frame[:20]}, allow=None)
    with study.serving():
        description = ppsvm.Study(study.coordinator).describe(dp_epsilon=3)
    (note,) = description.notes
    assert note.startswith("The figures of tiny are mostly noise") and '"?" stands for' in str(description)


def test_stored_figures_are_free_and_their_age_is_told(tmp_path):
    study = enrol(tmp_path, patients(3000))
    hub, out = study.coordinator, tmp_path / "rows.csv"
    with study.serving():
        first = ok("describe", hub, "--json").json
    (stored,) = hub.glob("descriptions/*")
    assert stored.stat().st_mode & 0o777 == 0o600
    offline = ok("describe", hub, "--sample", 50, "--out", out, "--dp-epsilon", 1, "--json")
    assert offline.json["columns"] == first["columns"] and len(pd.read_csv(out)) == 50
    assert all(part in offline.err for part in ("stored figures of 20", "Not every party answers", "--dp-epsilon 1"))
    other = run("describe", hub, "--sample", 50, "--out", out, "--drop", "a")
    assert other.code == 2 and "another choice of columns" in other.err

    table = tmp_path / "site-0-0.csv"
    pd.read_csv(table)[:1400].to_csv(table, index=False)
    with study.serving():
        assert "site-0 from 1,500 to 1,400" in ok("describe", hub).err
        assert spent_rho(study.parties[0]) == pytest.approx(first["privacy"]["rho"])
        again = ok("describe", hub, "--again", "--json").json
    assert again["rows"]["value"] == 2900 and again["privacy"]["rho"] < first["privacy"]["rho"] / 2
    assert again["balances"]["site-0"]["spent_rho"] == pytest.approx(spent_rho(study.parties[0]))

    (tmp_path / "d.toml").write_text('columns.a = { unit = "mm" }\n')
    ok("study", "amend", hub, "--dictionary", tmp_path / "d.toml")
    assert "before the study's dictionary changed" in run("describe", hub, "--sample", 5, "--out", out).err
    stored.write_bytes(b"PK")
    assert "is damaged" in run("describe", hub).err


@pytest.mark.parametrize("mode", ["exact-model", "kernel"])
def test_exact_figures_give_no_mean_of_few_cells(tmp_path, mode):
    sites = dealt(patients(301), 3)
    sites["s0"].loc[sites["s0"].index[3:], "a"] = np.nan
    sites["s1"].loc[sites["s1"].index[50:], "a"] = np.nan
    study = Enrolled(tmp_path, sites)
    with study.serving():
        description = ppsvm.Study(study.coordinator).describe(disclose=mode)
    assert_describes(description, sites)
    # With s1's mean, the pooled one would give away that of s0's three cells.
    assert [bool(each.mean) for each in description.columns["a"].sites.values()] == [False, False, True]
    assert description.privacy is None and "annex" not in str(description.as_json()) and "±" not in str(description)


@pytest.mark.parametrize("partition", ["horizontal", "vertical"])
def test_an_exact_quantity_is_described_only_by_sites(tmp_path, partition):
    frame = patients(200).assign(label=lambda frame: frame.a**2)
    with ppsvm.simulate(frame, "label", split=partition, parties=2, allow="kernel") as study:
        description = study.describe(disclose="kernel", type="epsilon-svr")
    assert description.columns["b"].mean.value == pytest.approx(frame.b.mean())
    if partition == "horizontal":
        assert description.label.deviation.value == pytest.approx(frame.label.std(ddof=0))
    else:
        assert description.label is None and "only --disclose model" in description.notices[0]
