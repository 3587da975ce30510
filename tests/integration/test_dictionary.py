"""Real parties whose files differ, with and without a data dictionary."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVC

import ppsvm
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_party.policy.audit_log import AuditLog
from tests.support.enrolled import Enrolled, halves, ok
from tests.support.private_studies import LINEAR, accuracy, blobs, model_of
from tests.support.studies import encode_with_pandas, patients, run

KERNEL = ["--disclose", "kernel", *LINEAR]
DICTIONARY = """
label = "label"
positive = "fair"
columns.label.classes = { fair = ["F"], good = [] }
columns.b = { range = [-20, 120], missing = [-9999] }
columns.ward.levels = { north = ["N"], south = [], east = [] }
columns.smoker.kind = "boolean"
"""


def enrol(root, tables, text=None, split="horizontal", **policy):
    if text is None:
        return Enrolled(root, tables, split, **policy)
    (root / "dictionary.toml").write_text(text)
    return Enrolled(root, tables, split, "--dictionary", root / "dictionary.toml", **policy)


def configure(party, *lines):
    with open(party / "party.toml", "a") as file:
        file.write("\n".join(["", *lines, ""]))


def events(party, name):
    return [event for event in AuditLog(party).read().events if event["event"] == name]


def assert_like_pooled(model, frame, sign=1):
    rows = encode_with_pandas(frame)
    theirs = SVC(kernel="linear", tol=1e-6).fit(rows, frame.label).decision_function(rows)
    np.testing.assert_allclose(model.decision_function(frame), sign * theirs, atol=0.03)


@pytest.mark.parametrize("spelling", [("f", "t"), (0, 1), ("No", "Yes")])
@pytest.mark.parametrize("mode", ["kernel", "model"])
def test_sites_spell_booleans_as_they_like(tmp_path, mode, spelling):
    frame = blobs(1200, apart=2).eval("label = label == 'k1'")
    frame["smoker"] = frame.label ^ (np.arange(1200) % 50 == 0)
    sites = halves(frame)
    for name, (no, yes) in zip(sites, [("FALSE", "TRUE"), spelling], strict=True):
        sites[name][["label", "smoker"]] = np.where(sites[name][["label", "smoker"]], yes, no)
    study = enrol(tmp_path, sites, allow=None if mode == "model" else mode)
    with study.serving():
        result = study.train("--disclose", mode, *LINEAR).json
    assert (list(result["classes"]), result["positive"], result["features"]) == (["FALSE", "TRUE"], "TRUE", 6)
    assert ppsvm.load_model(result["model"]).score(sites["south"]) > 0.8


def test_a_letter_at_one_site_is_no_boolean(tmp_path):
    frame = patients().assign(smoker=np.r_[np.resize(["F", "T"], 200), np.resize(["F", "T", "M"], 200)])
    study = enrol(tmp_path, halves(frame))
    with study.serving():
        assert_like_pooled(model_of(study.train(*KERNEL)), frame)


def test_a_site_maps_its_own_file_and_nobody_rewrites_one(tmp_path):
    frame = patients()
    sites = halves(frame)
    own = sites["south"].assign(
        b=(sites["south"].b / 88.4).fillna(-9999), smoker=np.where(frame.smoker[200:] == "yes", 1, 2)
    )
    own = own.replace({"label": {"fair": "F"}, "ward": {"north": "N", "east": "Öst"}}).rename(
        columns={"b": "Kreatinin"}
    )
    study = enrol(tmp_path, sites, DICTIONARY)
    own.to_csv(file := tmp_path / "south-0.csv", index=False, sep=";", decimal=",", encoding="cp1250")
    south = study.parties[1]
    with study.serving():
        refused = run("check", study.coordinator)
    assert refused.code == 2 and 'no column "b"' in refused.out and '"smoker" holds levels that' in refused.out
    assert '"Öst" in' in run("check", south).out and "Öst" not in refused.out

    configure(south, 'encoding = "cp1250"', 'columns.b = { name = "Kreatinin", factor = 88.4 }')
    configure(south, 'columns.smoker.codes = { 2 = "no" }', 'columns.ward.codes = { "Öst" = "east" }')
    with study.serving():
        assert "Errors: 0." in ok("check", study.coordinator).out
        model = model_of(study.train(*KERNEL))
    assert_like_pooled(model, frame, sign=-1)
    assert not events(south, "warning")
    ok("predict", south / "models" / f"{model.header.id}.ppsvm", file, "--scores", tmp_path / "s.csv")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "s.csv").score, model.decision_function(frame[200:]), atol=1e-9)

    configure(south, "columns.d.factor = 1.001")  # That changes the input, though no file has changed.
    with study.serving():
        assert study.train(*KERNEL).code == 3
    configure(south, "columns.dd.factor = 2")
    assert 'settings for column "dd"' in run("check", south).out


def test_a_far_code_stops_a_job_and_only_its_site_sees_the_value(tmp_path):
    frame = patients()
    sites = halves(frame)
    sites["south"]["b"] = sites["south"].b.fillna(-9999)
    study = enrol(tmp_path, sites)
    with study.serving():
        refused = study.train(*KERNEL)
    assert refused.code == 2 and "may be a missing code" in refused.err and "9999" not in refused.err
    line = "columns.b = { missing = [-9999] }"
    assert f"`{line}`" in run("check", study.parties[1]).out
    configure(study.parties[1], line)
    with study.serving():
        assert_like_pooled(model_of(study.train(*KERNEL)), frame)


def test_a_site_alone_hears_of_its_constant_and_nearly_empty_columns(tmp_path):
    sites = halves(patients())
    sites["south"]["a"], sites["south"]["d"] = 0, sites["south"].d.where(np.arange(200) < 6)
    study = enrol(tmp_path, sites)
    own = ok("check", study.parties[1]).out
    assert '"a" (always 0)' in own and '"d" (3% filled)' in own
    with study.serving():
        assert "Warnings: 0." in ok("check", study.coordinator).out


@pytest.mark.parametrize("mode", ["exact-model", "model"])
def test_after_a_job_a_site_alone_is_warned_of_another_unit_or_coding(tmp_path, mode):
    frame = blobs(4000).assign(weight=np.random.default_rng(1).normal(75, 10, 4000), sex=np.resize(["m", "w"], 4000))
    sites = halves(frame)
    sites["south"] = sites["south"].eval("weight = weight * 2.2").replace({"sex": {"m": "male", "w": "female"}})
    study = enrol(tmp_path, sites, allow=None if mode == "model" else mode)
    with study.serving():
        result = study.train("--disclose", mode, *LINEAR)
    assert "weight" not in result.err
    (warning,) = events(study.parties[0], "warning")
    assert warning["columns"] == ['"weight"', '"sex"']
    own = ok("check", study.parties[0]).out
    assert 'Column "weight" is 7' in own and 'holds "m", "w" here, but "female", "male"' in own


def test_the_dictionary_is_a_term_of_the_study(tmp_path):
    study = enrol(tmp_path, halves(patients()))
    before, file = study.fingerprint, tmp_path / "dictionary.toml"
    file.write_text(DICTIONARY)
    ok("study", "amend", study.coordinator, "--dictionary", file)
    with study.serving():
        assert "differs from yours in the dictionary" in study.train(*KERNEL).err
    joined = study.join("north").err
    assert study.fingerprint != before and "other dictionary" in joined and 'missing = ["-9999"]' in joined

    file.write_text(
        DICTIONARY.replace('fair = ["F"], ', "poor = [], ").replace('"fair"', '"good"') + "columns.z.range = [0, 1]"
    )
    ok("study", "amend", study.coordinator, "--dictionary", file)
    study.join_all()
    with study.serving():
        found = run("check", study.coordinator).out
    assert "holds classes that the dictionary does not list" in found and "fair" not in found
    assert 'has column "z", but no table does' in found


def test_the_default_mode_takes_what_the_dictionary_gives_and_spends_less(tmp_path):
    frame = blobs(2000).assign(ward=np.resize(["a", "b", "c"], 2000))
    frame.loc[[0, 1999], "ward"] = "rare"
    frame.to_csv(tmp_path / "all.csv", index=False)
    draft = ok("dictionary", tmp_path / "all.csv", "--label", "label").out.replace('"c"]', '"c", "rare"]')
    models = []
    for name, text in ("without", None), ("with", draft):
        (tmp_path / name).mkdir()
        study = enrol(tmp_path / name, halves(frame), text, allow=None)
        with study.serving():
            models.append(model_of(study.train(*LINEAR)))
        spent = ok("party", "budget", study.parties[0], "--json").json["spent_rho"]
        assert (
            spent == pytest.approx(models[-1].privacy.rho)
            and accuracy(models[-1], blobs(seed=1).assign(ward="a")) > 0.9
        )
    assert models[1].privacy.rho < 0.9 * models[0].privacy.rho
    assert [model.header.summary.encoding.columns[-1].width for model in models] == [3, 4]


def test_the_default_mode_shows_the_size_of_a_cohort_only_under_noise(tmp_path):
    frame = blobs(6000).assign(age=np.resize(np.arange(30, 90), 6000))
    young = frame.age <= 60
    frame.loc[young, "label"] = frame.label[young].map({"k0": "k1", "k1": None})  # Either would spoil the model.
    study, sizes = enrol(tmp_path, halves(frame), "cohort.age.above = 60", allow=None), set()
    with study.serving() as services:
        assert [table.rows for table in services[0].site.describe(()).tables] == [3000]
        for _ in range(7):
            model = model_of(study.train(*LINEAR, "--dp-epsilon", 4))
            sizes.add(model.header.summary.rows)
    assert len(sizes) > 1 and all(abs(size - 2900) < 200 for size in sizes) and model.score(frame) > 0.9
    told = events(study.parties[0], "disclosing")
    assert Disclosure.COHORT in {event["tag"] for event in told} and {event.get("pooled_rows") for event in told} <= {
        None,
        6000,
    }


def test_no_fault_tells_of_one_person_whom_the_cohort_picks(tmp_path):
    text = DICTIONARY + 'cohort.id.one_of = ["P7"]\nderived.q = { log = "e", range = [0, 1] }'
    frame, told = patients().assign(id=[f"P{row}" for row in range(400)]), set()
    study = enrol(tmp_path, halves(frame), text, allow=None)
    for changes in {}, {"ward": "annex"}, {"e": 2}, {"label": None}, {"id": "P7000"}:
        north = frame[:200].copy()
        north.loc[7, list(changes)] = list(changes.values())
        north.to_csv(tmp_path / "north-0.csv", index=False)
        with study.serving() as services:
            told.add(services[0].site.describe(()).model_dump_json(exclude={"spent_rho"}))
            assert "too few" in study.train(*LINEAR, "--dp-epsilon", 1).err
    assert len(told) == 1


def test_a_site_with_nobody_in_the_cohort_adds_nothing(tmp_path):
    frame = blobs(4000).assign(age=np.r_[np.resize(np.arange(61, 90), 2000), np.resize(np.arange(20, 50), 2000)])
    study = enrol(tmp_path, halves(frame), "cohort.age.above = 60", allow=None)
    with study.serving():
        assert model_of(study.train("--folds", 3, "--probability")).score(frame) > 0.9
    assert "The cohort is 0 of the 2,000 rows" in ok("check", study.parties[1]).out


def test_an_exact_result_is_bound_to_the_order_that_rows_outside_the_cohort_show(tmp_path):
    frame = patients().assign(seen=np.resize(["01/02/2020", "03/04/2020"], 400), age=70)
    frame.loc[[0, 1, 398, 399], ["seen", "age"]] = "13/01/2020", 30
    study = enrol(tmp_path, halves(frame), "cohort.age.above = 60")
    for cell, code in ("14/01/2020", 0), ("15/01/2020", 0), ("01/13/2020", 3):
        frame[:200].replace("13/01/2020", cell).to_csv(tmp_path / "north-0.csv", index=False)
        with study.serving():
            assert study.train(*KERNEL).code == code


@pytest.mark.parametrize("text", ['columns.patient_id.kind = "category"', 'derived.p = { prefix = "id", length = 9 }'])
def test_a_dictionary_cannot_have_ids_named(tmp_path, text):
    frame = patients().assign(id=np.arange(400) // 20, patient_id=np.arange(400) // 20)
    study = enrol(tmp_path, halves(frame), text)
    with study.serving():
        assert "allow_id_categories" in study.train(*KERNEL).err


def test_a_derived_label_is_no_cohort_by_stealth(tmp_path):
    frame = patients().assign(id=range(400))
    text = 'derived.over.log = "a"\nderived.label = { bins = "over", edges = [0] }'
    study = enrol(tmp_path, {"north": frame[["id", "a", "c"]], "south": frame[["id", "b"]]}, text, "vertical")
    with study.serving():
        assert "cannot be derived" in study.train(*KERNEL).err


@pytest.mark.parametrize(
    ("text", "label", "cause"), [(DICTIONARY, "poor", "does not list"), (None, "UNK", "may mean missing")]
)
def test_a_label_that_check_refuses_stops_a_job_too(tmp_path, text, label, cause):
    frame = patients()
    frame.loc[:30, "label"] = label
    study = enrol(tmp_path, halves(frame), text, allow=None)
    with study.serving():
        result = study.train()
    assert cause in result.err and label not in result.err
    assert ok("party", "budget", study.parties[0], "--json").json["spent_rho"] == 0


def test_a_generous_range_does_no_harm(tmp_path):
    text = "\n".join(f"columns.x{column}.range = [-10, 1e6]" for column in range(4))
    study = enrol(tmp_path, halves(blobs()), text, allow=None)
    with study.serving():
        assert accuracy(model_of(study.train(*LINEAR)), blobs(seed=1)) > 0.9


def test_a_partner_supplies_derived_columns_and_train_counts_the_rows_without_a_partner(tmp_path):
    frame = patients().assign(id=[f"P{row}" for row in range(400)], e=lambda frame: frame.e - 9e5)
    tables = {"north": frame[["id", "a", "smoker", "label"]][:-30], "south": frame[["id", "b", "e"]][12:]}
    study = enrol(tmp_path, tables, 'columns.e.kind = "ignored"\nderived.log_e.log = "e"', "vertical")
    config = study.parties[1] / "party.toml"
    config.write_text(
        config.read_text().replace(
            "scoring_tables = []", f"scoring_tables = [{json.dumps(str(tmp_path / 'south-0.csv'))}]"
        )
    )
    (study.coordinator.parent / "new.csv").write_text(tables["north"][12:].to_csv(index=False))
    with study.serving():
        result = study.train("--disclose", "exact-model", *LINEAR)
        model = ppsvm.load_model(study.parties[0] / "models" / f"{result.json['id']}.ppsvm")
        with ThreadPoolExecutor(1) as pool:
            asked = pool.submit(model.decision_function, tmp_path / "new.csv")
            while not asked.done():
                ok("study", "answer", study.coordinator)
    assert "no partner, or have no label, are left out: 12 at north, 30 at south" in result.err
    np.testing.assert_allclose(asked.result(), model.decision_function(frame[12:-30]), atol=1e-3)


def test_a_simulation_of_several_sites_tells_its_owner_what_each_site_would_hear():
    sites = halves(patients())
    sites["south"]["b"] *= 88.4
    with ppsvm.simulate(sites, "label", split="horizontal", allow="kernel") as study:
        with pytest.warns(ppsvm.Notice, match='At north: Column "b" is'):
            model = study.train(disclose="kernel", kernel="linear")
        assert not any("north" in notice for notice in model.run.notices)
