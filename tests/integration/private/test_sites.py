"""Results by site, folds of sites or of groups, some of the parties, and decisions, under the default policy.

Each bound is at least six deviations of the noise from the figure's usual value.
"""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import recall_score, roc_auc_score

from ppsvm.frames import table_from
from ppsvm_common.sums.queries import Charge, Confusion, Folds
from ppsvm_party.pseudonyms import group_numbers
from tests.support.asking import ask, map_to_constants
from tests.support.charges import assert_all_is_charged, spent_rho
from tests.support.enrolled import Enrolled
from tests.support.private_studies import LINEAR, blobs, enrol, model_of, trained
from tests.support.studies import run

SITES = {"east": blobs(2000, 0, apart=3), "west": blobs(1500, 1, apart=3), "odd": blobs(1000, 2, apart=0.3)}
RARE = blobs(12_000, shares=(0.92, 0.08), apart=1.2).replace({"k0": "well", "k1": "dead"})
NEW = blobs(40_000, 1, shares=(0.92, 0.08), apart=1.2).replace({"k0": "well", "k1": "dead"})


def test_leaving_out_each_site_finds_the_one_where_the_model_fails(tmp_path):
    study = Enrolled(tmp_path, SITES, allow=None)
    with study.serving():
        result = study.train(*LINEAR, "--leave-site-out", "--probability")
        shown = run("train", study.coordinator, *LINEAR, "--folds", 3).out
    model = model_of(result)
    assert model.validation.folds == 3 and "odd" in result.json["validation"]["worse_sites"]
    for name, frame in SITES.items():
        own = model.validation.sites[name]
        assert own.rows == len(frame)
        assert own.auc == pytest.approx(roc_auc_score(frame.label, model.decision_function(frame)), abs=0.1)
    assert "The model does worse at odd" in shown and "95% interval" in shown and "is left" in shown
    assert_all_is_charged(study)


def test_a_site_that_is_left_out_is_judged_by_the_others_model(tmp_path):
    """The larger site's labels are the other way round, so any model that saw it would do well there."""
    sites = {"small": blobs(1500), "large": blobs(4000, 1).replace({"k0": "k1", "k1": "k0"})}
    model = trained(Enrolled(tmp_path, sites, allow=None), *LINEAR, "--leave-site-out")
    assert max(own.auc for own in model.validation.sites.values()) < 0.2
    assert model.header.weakness and model.run.notices[0] == model.header.weakness


def test_many_sites_and_classes_get_pooled_figures_of_their_own(tmp_path):
    frame = blobs(10_000, shares=(0.4, 0.3, 0.3))
    model = trained(enrol(tmp_path, frame, parties=5), *LINEAR, "--folds", 2)
    assert len(model.validation.sites) == 5
    for judged in model.validation, *model.validation.sites.values():
        assert judged.accuracy == pytest.approx(model.score(frame), abs=0.06)


@pytest.mark.parametrize("partition", ["horizontal", "vertical"])
def test_grouped_folds_do_not_reward_knowing_the_patient(tmp_path, partition):
    """Each patient has a place and a label of their own, and nothing else tells the label."""
    random = np.random.default_rng(0)
    patients = random.permutation(np.arange(4000) % 40)
    cells = np.eye(40)[patients]
    frame = pd.DataFrame(cells).add_prefix("x").assign(patient=[f"P{each}" for each in patients], label=patients % 2)
    if partition == "vertical":  # The column must be where the label is.
        frame.insert(41, "spare", random.normal(size=len(frame)))
    study = enrol(tmp_path, frame, partition)
    with study.serving():
        grouped = model_of(study.train(*LINEAR, "--fold-by", "patient", "--folds", 3))
        plain = model_of(study.train(*LINEAR, "--drop", "patient", "--folds", 3))
        refused = study.train(*LINEAR, "--fold-by", "patent")
    assert "patient" not in grouped.header.inputs
    assert grouped.validation.accuracy < plain.validation.accuracy - 0.1 and plain.validation.accuracy > 0.85
    assert refused.code == 2 and '"patent", which --fold-by names' in refused.err


def test_some_parties_train_while_the_rest_are_down_and_pay_nothing(tmp_path):
    sites = SITES | {"odd": blobs(1000, 2, (0.1, 0.9)).replace({"k0": "k1", "k1": "k0"})}
    study = Enrolled(tmp_path, sites, allow=None)
    whole, (east, west, odd) = trained(study, *LINEAR), study.parties
    with study.serving(odd):
        own = model_of(study.train(*LINEAR, "--parties", "odd"))
    assert own.header.origin.parties == ("odd",) and own.header.summary.rows == 1000
    assert own.header.summary.class_counts == pytest.approx((900, 100), abs=60)
    assert own.score(sites["odd"]) > 0.85 > 0.5 > whole.score(sites["odd"])
    assert own.privacy.figures_rho < whole.privacy.figures_rho / 5
    assert spent_rho(east) == spent_rho(west) == pytest.approx(whole.privacy.rho) and spent_rho(odd) > spent_rho(east)
    assert len(list(odd.glob("models/*"))) == 2 and len(list(east.glob("models/*"))) == 1
    assert "The parties are: east, west, odd" in study.train("--parties", "north").err


@pytest.mark.parametrize("partition", ["horizontal", "vertical"])
def test_a_threshold_meets_its_target_on_new_rows(tmp_path, partition):
    study = enrol(tmp_path, RARE, partition)
    with study.serving():
        sensitive = model_of(study.train(*LINEAR, "--positive", "dead", "--sensitivity", 0.8, "--probability"))
        specific = model_of(study.train(*LINEAR, "--positive", "dead", "--specificity", 0.9))
    assert list(sensitive.classes_) == ["well", "dead"]
    assert recall_score(NEW.label, sensitive.predict(NEW), pos_label="dead") == pytest.approx(0.8, abs=0.15)
    assert recall_score(NEW.label, specific.predict(NEW), pos_label="well") == pytest.approx(0.9, abs=0.04)
    assert list(sensitive.predict(NEW) == "dead") == list(sensitive.decision_function(NEW) > 0)
    assert sensitive.predict_proba(NEW)[:, 1].mean() == pytest.approx(0.08, abs=0.03)


def test_a_rare_outcome(tmp_path):
    study = enrol(tmp_path, RARE)
    with study.serving():
        plain = run("train", study.coordinator, *LINEAR)
        weighted = model_of(study.train(*LINEAR, "--class-weight", "balanced", "--probability"))
        tuned = run("tune", study.coordinator, *LINEAR, "--C", "0.1,1", "--class-weight", "balanced", "--json").json
    assert (
        plain.out.startswith("The model is weak: it is no better than always predicting") or "barely" in plain.out[:40]
    )
    assert 'If the event is "dead", say so with --positive.' in plain.out
    assert recall_score(NEW.label, weighted.predict(NEW), pos_label="dead") > 0.5 and not weighted.header.weakness
    assert weighted.predict_proba(NEW)[:, 0].mean() == pytest.approx(0.08, abs=0.03)
    assert tuned["metric"] == "auc"


def by_site():
    return Confusion(rho=0.001, by_site=True, weights=np.ones((1, 1, 1)), folds=Folds())


def test_a_sum_by_site_has_all_the_noise_at_each_site(tmp_path):
    async def script(job):
        await job.sums.tell(Charge(rho=0.2, purpose="model"))
        await map_to_constants(job, [0.5])
        return [await job.sums.total(by_site()) for _ in range(200)]

    study = enrol(tmp_path, blobs(300), parties=3)
    with study.serving():
        noise = np.array(ask(study, script))  # No row has one of the classes that were sent.
    np.testing.assert_allclose(noise.std(axis=(0, 2, 3)), [(2 * 0.001) ** -0.5] * 3, rtol=0.15)


def test_no_party_sends_its_share_by_site(tmp_path):
    async def script(job):
        await job.sums.tell(Charge(rho=0.2, purpose="model"))
        await map_to_constants(job, [0.5])
        await job.sums.total(by_site())

    study = enrol(tmp_path, blobs(300), "vertical")
    with study.serving(), pytest.raises(Exception, match="a query that does not fit"):
        ask(study, script)


def test_a_party_that_an_exact_job_leaves_out_approves_the_difference(tmp_path):
    study = Enrolled(tmp_path, {name: frame[:200] for name, frame in SITES.items()}, allow="exact-model")
    whole, (*others, odd) = [*LINEAR, "--disclose", "exact-model"], study.parties
    some = [*whole, "--parties", "east,west"]
    with study.serving():
        assert study.train(*some).json["rows"] == 400
        for flags, rounds in (whole, [study.parties]), (some, [[odd], others]):
            for parties in rounds:
                refused = study.train(*flags)
                assert refused.code == 3 and refused.err.startswith(
                    f"error: {', '.join(each.name for each in parties)},"
                )
                assert all(run("party", "approve", party).code == 0 for party in parties)
            assert study.train(*flags).code == 0


@pytest.mark.parametrize("cells", [["-", "1", "none", "2.0"], ["1,5", "1.500", "7", "007"]])
def test_one_cell_changes_no_other_rows_group(cells):
    def groups(first):
        rows = np.arange(41)
        return group_numbers(table_from({"patient": [first, *cells * 10]}), "patient", rows, rows, 0)[1:]

    assert all(np.array_equal(groups("1"), groups(other)) for other in ["x", "", "3,25", "1.000,5"])
    assert groups("1")[1] == groups("1")[5] != groups("1")[3]


def test_no_flag_reads_what_the_dictionary_keeps_from_it(tmp_path):
    """In a regression the class "none" would be missing, and the partner would see its rows leave the overlap."""
    frame = blobs(300).assign(secret=np.arange(300) % 2, spare=0.5, grade=np.resize(["none", "1", "2"], 300))
    (tmp_path / "d.toml").write_text('columns.secret.kind = "ignored"\ncolumns.label.classes = ["none", "1", "2"]\n')
    frame = frame.drop(columns="label").rename(columns={"grade": "label"})
    study = enrol(tmp_path, frame, "vertical", "--dictionary", tmp_path / "d.toml")
    with study.serving():
        assert "dictionary ignores" in study.train("--fold-by", "secret").err
        assert "not a usable number" in study.train("--type", "epsilon-svr").err
        assert "in place of --holdout" in study.train("--fold-by", "x0", "--holdout", 0.5).err
    assert not any("align/" in run("party", "log", party, "--json").out for party in study.parties)
