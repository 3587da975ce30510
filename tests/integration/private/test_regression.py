"""Regression in the default mode, under the default policy, and the advice of each refusal of a type."""

import re

import numpy as np
import pandas as pd
import pytest

import ppsvm
from ppsvm_coordinator.private.figures import Figures
from tests.support.enrolled import edit
from tests.support.private_studies import LINEAR, ROWS, enrol, model_of, notices, trained
from tests.support.studies import PARTITIONS, run

SVR = ["--type", "epsilon-svr"]


def line(rows=ROWS, seed=0):
    """The best RMSE is 1, and that of the mean is 5.1."""
    random = np.random.default_rng(seed)
    cells = random.normal(size=(rows, 4))
    return pd.DataFrame(cells).add_prefix("x").assign(label=100 + cells @ [4, -3, 0, 0] + random.normal(size=rows))


def bowl(rows=ROWS, seed=0):
    """The best RMSE is 0.3, and that of any line is 2."""
    random = np.random.default_rng(seed)
    cells = random.uniform(-2, 2, (rows, 2))
    return pd.DataFrame(cells).add_prefix("x").assign(label=1.2 * (cells**2).sum(1) + 0.3 * random.normal(size=rows))


def rmse(model, frame):
    return np.sqrt(np.mean((model.predict(frame) - frame.label) ** 2))


@pytest.mark.parametrize("partition", PARTITIONS)
def test_a_line_is_found_in_the_labels_units(tmp_path, partition):
    model = trained(enrol(tmp_path, line(), partition), *SVR, *LINEAR)
    assert rmse(model, line(seed=1)) < 1.3 and "weak" not in notices(model)
    estimates = model.privacy.estimates
    assert estimates["rmse"].low < 1.5 and estimates["rmse"].high > 0.7 and estimates["baseline_rmse"].high > 3.5


@pytest.mark.parametrize(
    ("partition", "flags"),
    [("horizontal", []), ("vertical", []), ("arbitrary", ["--kernel", "poly", "--degree", "2", "--coef0", "1"])],
)
def test_a_kernel_fits_what_no_line_can(tmp_path, partition, flags):
    assert rmse(trained(enrol(tmp_path, bowl(), partition), *SVR, *flags), bowl(seed=1)) < 0.9


def test_a_small_far_cluster_gets_its_own_level(tmp_path):
    frame = line(8000)
    frame.loc[frame.index % 25 == 0, ["x2", "x3", "label"]] += [30, 30, 40]
    model = trained(enrol(tmp_path, frame), *SVR, "--dp-epsilon", "25", "--C", "5")
    assert rmse(model, frame[::25]) < 15  # With no landmark there it is 40.


def test_c_and_epsilon_are_in_the_labels_units(tmp_path):
    frame = line().assign(label=lambda frame: 1e5 * frame.label)
    study = enrol(tmp_path, frame)
    with study.serving():
        flat = model_of(study.train(*SVR, *LINEAR))
        advice = re.search(r"Try (--C \S+),", notices(flat))[1].split()
        mended = model_of(study.train(*SVR, *LINEAR, *advice))
        # No row pulls from within the wider tube. At this C the noise alone moves the weights little.
        narrow, wide = (model_of(study.train(*SVR, *LINEAR, "--C", "1500", "--epsilon", tube)) for tube in (1e5, 1e7))
    assert min(rmse(flat, frame), rmse(wide, frame)) > 3e5
    assert rmse(mended, frame) < 1.3e5 and rmse(narrow, frame) < 2e5
    assert "--C" not in notices(mended)


def test_the_command_ends_with_both_errors_and_says_if_the_model_is_no_better(tmp_path):
    study = enrol(tmp_path, line(20_000).assign(label=line(20_000, seed=2).label))
    with study.serving():
        result = run("train", study.coordinator, *SVR, *LINEAR, "--epsilon", "1e9", "--dp-epsilon", "25")
    assert re.search(r"Estimated RMSE: about .*; predicting the mean gives ", result.out)
    assert "better than predicting the mean" in result.out + result.err


def test_leaving_out_each_site_shows_the_one_that_differs(tmp_path):
    """Its RMSE is 4.1, the others' 1, and the pooled one 2.5."""
    frame = line(6000)
    frame.loc[4000:, "label"] += 4 * np.random.default_rng(3).normal(size=2000)
    validation = trained(
        enrol(tmp_path, frame, parties=3), *SVR, *LINEAR, "--leave-site-out", "--dp-epsilon", "25"
    ).header.validation
    *alike, other = (site.estimates["rmse"] for site in validation.sites.values())
    assert max(site.low for site in alike) < 1.8 and other.high > 3.4 and validation.rows == 6000


@pytest.mark.parametrize("asked", [{"folds": 3, "fold_by": "id"}, {"holdout": 0.3}])
def test_held_out_rows_are_judged_on_shares_from_python(tmp_path, asked):
    study = enrol(tmp_path, line(), "vertical")
    with study.serving():
        model = ppsvm.Study(study.coordinator).train(type="epsilon-svr", kernel="linear", **asked)
    stated = model.header.validation.estimates["rmse"]
    assert stated.low < 1.8 and stated.high > 0.6 and rmse(model, line(seed=1)) < 1.5


def test_tuning_leaves_a_c_that_is_too_small(tmp_path):
    study = enrol(tmp_path, line(6000))
    with study.serving():
        model = model_of(run("tune", study.coordinator, "--json", *SVR, *LINEAR, "--C", "1e-6,1", "--dp-epsilon", "25"))
    assert model.header.options.C == 1 and rmse(model, line(seed=1)) < 1.3


def test_jobs_of_any_type_share_the_figures_and_buy_the_labels_once(tmp_path):
    study = enrol(tmp_path, line(10_000).assign(label=lambda frame: (frame.label > 100) * 7))
    with study.serving():
        flags = ["--type", "one-class"], [*SVR, *LINEAR], LINEAR, SVR, []
        detector, first, classifier, again, last = (model_of(study.train(*each)).header for each in flags)
    assert len(Figures.stored(study.coordinator, study.study, first.origin.columns)) == 1
    assert first.summary.target == again.summary.target and classifier.summary == last.summary
    assert (first.summary.classes, classifier.summary.classes, classifier.summary.target) == ((), ("0", "7"), None)
    assert again.privacy.figures_rho < first.privacy.figures_rho < detector.privacy.figures_rho / 4


def test_a_label_in_a_new_unit_is_measured_again(tmp_path):
    study = enrol(tmp_path, line())
    trained(study, *SVR, *LINEAR)
    for table in tmp_path.glob("site-*.csv"):
        pd.read_csv(table).assign(label=lambda frame: frame.label / 10).to_csv(table, index=False)
    model = trained(study, *SVR, *LINEAR)
    assert '"label" have moved' in notices(model) and rmse(model, line().assign(label=line().label / 10)) < 0.15


def test_a_label_that_is_no_number_is_a_fault_whatever_the_cohort_and_costs_nothing(tmp_path):
    frame = line(600).assign(label=np.arange(600) % 5, x0=np.arange(600))
    frame = frame.astype({"label": str})
    frame.loc[0, "label"] = "secret"
    (tmp_path / "terms.toml").write_text("[cohort]\nx0 = { at_least = 1 }\n")
    study = enrol(tmp_path, frame, "horizontal", "--dictionary", tmp_path / "terms.toml")
    with study.serving():
        result = study.train(*SVR)
    assert result.code == 2 and "not a usable number" in result.err and "secret" not in result.err
    assert all(run("party", "budget", party, "--json").json["spent_rho"] == 0 for party in study.parties)


def followed(flags, refusal):
    """The flags, changed as a refusal's first advice says."""
    advice = re.search(r"Use (--.*?)(?:, or ask|\. )", refusal)[1]
    kept = dict(zip(flags[::2], flags[1::2], strict=True))
    for words in map(str.split, advice.split(" and ")):
        kept.pop(words[1]) if words[0] == "no" else kept.update([words])
    return [word for pair in kept.items() for word in pair]


@pytest.mark.parametrize("allow", ["model", "exact-model"])
def test_each_refusal_of_a_type_advises_what_works(tmp_path, allow):
    study = enrol(tmp_path, line(400).assign(label=lambda frame: (frame.label > 100) * 1))
    for party in study.parties:
        edit(party / "party.toml", 'allow = "model"', f'allow = "{allow}"')
        edit(party / "party.toml", "dp_epsilon = 30", "dp_epsilon = 1000")
    asked = [f"--type {kind} --disclose {mode}" for kind in ("nu-svc", "nu-svr") for mode in {"model", allow}]
    asked += [f"--type {kind} --disclose kernel" for kind in ("nu-svc", "nu-svr", "epsilon-svr", "one-class")]
    asked += ["--type one-class", "--type one-class --disclose exact-model"]
    asked += ["--type epsilon-svr --disclose exact-model --working-set mixed"]
    with study.serving():
        for flags in (f"{each} --kernel linear".split() for each in asked):
            refusal = study.train(*flags)
            assert refusal.code in (2, 3), flags
            result = study.train(*followed(flags, refusal.err))
            assert result.code == 0, (flags, refusal.err, result.err)
