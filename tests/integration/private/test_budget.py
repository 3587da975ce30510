"""What default jobs cost the parties, what later jobs reuse, and what is refused."""

import re

import pandas as pd
import pytest

import ppsvm
from ppsvm.api.options import Settings
from ppsvm_common.accounting import rho_of
from ppsvm_party.policy.audit_log import AuditLog
from tests.support.charges import assert_all_is_charged, charges, spent_rho
from tests.support.private_studies import LINEAR, ROWS, accuracy, blobs, enrol, model_of, notices, trained
from tests.support.studies import PARTITIONS
from tests.support.watched import configure, models

TEST = blobs(seed=1)


@pytest.fixture
def study(tmp_path):
    return enrol(tmp_path, blobs())


def events(study, *kinds):
    return [event for party in study.parties for event in AuditLog(party).read().events if event["event"] in kinds]


def bought_figures(study, model):
    return (model.header.id, "noisy/magnitudes") in {
        (each.get("job"), each["tag"]) for each in events(study, "disclosing")
    }


def assert_nothing_was_charged(study):
    assert not any(map(spent_rho, study.parties)) and not models(study.coordinator)
    assert not [event for event in events(study, "disclosing") if event["tag"].startswith("noisy/")]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("partition", PARTITIONS)
def test_each_party_is_charged_the_models_rho_and_no_more_than_was_stated(tmp_path, partition, classes):
    study, stated = enrol(tmp_path, blobs(shares=[1 / classes] * classes), partition, parties=3), []
    with study.serving():
        settings = Settings.of({"kernel": "linear"}, secure=True)
        model = ppsvm.Study(study.coordinator).run("model", settings, lambda *cost: stated.append(cost))
    ((epsilon, delta),) = stated
    assert model.privacy.epsilon <= epsilon * (1 + 1e-9) and model.privacy.delta == delta == 1e-6
    assert [charges(party) for party in study.parties] == [{model.header.id: pytest.approx(model.privacy.rho)}] * 3


@pytest.mark.parametrize("partition", ["horizontal", "vertical"])
def test_an_epsilon_that_is_asked_for_is_spent_exactly(tmp_path, partition):
    study = enrol(tmp_path, blobs(), partition)
    with study.serving():
        for jobs, flags in enumerate([[], ["--folds", 2]], 1):
            result = study.train(*LINEAR, "--dp-epsilon", 12, *flags)
            assert result.json["privacy"]["epsilon"] == pytest.approx(12) and "up to epsilon = 12 " in result.err
            assert list(map(spent_rho, study.parties)) == pytest.approx([jobs * rho_of(12, 1e-6)] * 2)


def test_the_strictest_delta_counts(study):
    configure(study.parties[1], dp_delta=1e-9)
    privacy = trained(study, *LINEAR, "--dp-epsilon", 10).privacy
    assert (privacy.delta, privacy.rho) == pytest.approx((1e-9, rho_of(10, 1e-9)))


@pytest.mark.parametrize("partition", ["horizontal", "vertical"])
def test_later_jobs_reuse_the_figures(tmp_path, partition):
    study = enrol(tmp_path, blobs(2 * ROWS), partition)
    first, second = trained(study, *LINEAR), trained(study, *LINEAR, "--drop", "x2")
    assert bought_figures(study, first) and not bought_figures(study, second)
    kept = [column for column in first.header.summary.encoding.columns if column.name != "x2"]
    assert list(second.header.summary.encoding.columns) == kept
    assert second.privacy.rho < first.privacy.rho and accuracy(second, TEST) > 0.9
    assert len(list(study.coordinator.glob("figures/*"))) == 1
    assert_all_is_charged(study)


def test_a_job_after_a_few_rows_change_reuses_the_figures_and_needs_no_approval(study):
    trained(study, *LINEAR)
    table = study.root / "site-0-0.csv"
    table.write_text("".join(table.read_text().replace("k0", "k1", 1).splitlines(keepends=True)[:-20]))
    model = trained(study)
    assert not bought_figures(study, model) and model.header.summary.rows == ROWS - 20
    assert accuracy(model, TEST) > 0.9
    assert {path.stem for party in study.parties for path in party.glob("ledger/*.*")} == {"budget", "scored"}
    assert not events(study, "refused")


def test_a_column_that_was_dropped_at_first_is_paid_for_later(study):
    trained(study, *LINEAR, "--drop", "x2")
    model = trained(study, *LINEAR)
    assert bought_figures(study, model) and model.header.summary.encoding.features == 4


@pytest.mark.parametrize("harm", [lambda raw: raw[: len(raw) // 2], lambda raw: b"", lambda raw: raw[::-1]])
def test_damaged_figures_are_bought_again(study, harm):
    trained(study, *LINEAR)
    (path,) = study.coordinator.glob("figures/*")
    path.write_bytes(harm(path.read_bytes()))
    model = trained(study, *LINEAR)
    assert bought_figures(study, model) and accuracy(model, TEST) > 0.9


def test_a_change_of_unit_is_noticed_and_paid_for_within_the_stated_cost(study):
    trained(study, *LINEAR)
    for table in study.root.glob("site-*.csv"):
        pd.read_csv(table).eval("x0 = 100 * x0 + 500").to_csv(table, index=False)
    with study.serving():
        result = study.train(*LINEAR)
    model = model_of(result)
    assert 'The cells of "x0" have moved' in notices(model) and bought_figures(study, model)
    assert model.privacy.epsilon <= float(re.findall(r"up to epsilon = (\S+)", result.err)[0]) + 0.001
    assert accuracy(model, TEST.eval("x0 = 100 * x0 + 500")) > 0.9
    assert_all_is_charged(study)


def test_a_new_class_is_pointed_out_and_the_next_job_names_it(study):
    trained(study, *LINEAR)
    blobs(ROWS // 2, 2, (0.3, 0.3, 0.4)).to_csv(study.root / "site-0-0.csv", index=False)
    assert "their classes are new" in notices(trained(study, *LINEAR))
    assert list(trained(study, *LINEAR).classes_) == ["k0", "k1", "k2"]


@pytest.mark.parametrize("remedy", ["a smaller job", "a larger budget"])
def test_a_job_that_does_not_fit_is_refused_before_it_opens_and_each_remedy_works(study, remedy):
    configure(study.parties[1], dp_epsilon=8.0)
    with study.serving():
        refused = study.train()
    assert refused.code == 3 and "site-1" in refused.err and "site-0" not in refused.err
    assert not events(study, "asked")
    assert_nothing_was_charged(study)
    smaller, larger = re.findall(r"--dp-epsilon (\S+) or less.* dp_epsilon = (\S+) in party.toml", refused.err)[0]
    if remedy == "a larger budget":
        configure(study.parties[1], dp_epsilon=float(larger))
    model = trained(study, *(["--dp-epsilon", smaller] if remedy == "a smaller job" else []))
    assert accuracy(model, TEST) > 0.9
    with study.serving():
        assert study.train().code == 3
    assert_all_is_charged(study)


def test_the_default_budget_runs_out(tmp_path):
    study, codes = enrol(tmp_path, blobs(920)), []
    with study.serving():
        while 3 not in codes:
            codes.append(study.train(*LINEAR).code)
    assert len(codes) > 10 and set(codes[:-1]) == {0}
    assert 0.9 * rho_of(30, 1e-6) < spent_rho(study.parties[0]) <= rho_of(30, 1e-6)
    assert_all_is_charged(study)


@pytest.mark.parametrize("partition", PARTITIONS)
def test_a_table_too_small_for_its_width_is_refused_at_no_cost(tmp_path, partition):
    study = enrol(tmp_path, blobs(48, columns=200), partition)
    with study.serving():
        refused = study.train(*LINEAR)
    assert refused.code == 2 and "48 rows are too few for 200 columns" in refused.err
    assert all(remedy in refused.err for remedy in ("--drop", "--dp-epsilon", "exact-model"))
    assert_nothing_was_charged(study)


def test_a_wrong_class_weight_costs_only_the_figures_which_are_kept(study):
    with study.serving():
        refused = study.train(*LINEAR, "--class-weight", "k7=2")
        assert refused.code == 2 and '"k7", which is not a class' in refused.err
        assert {event["purpose"] for event in events(study, "charged")} == {"classes", "encoding"}
        assert not bought_figures(study, model_of(study.train(*LINEAR)))


@pytest.mark.parametrize("mode", ["exact-model", "kernel"])
def test_a_default_party_refuses_the_exact_modes(study, mode):
    with study.serving():
        refused = study.train("--disclose", mode, *LINEAR)
    assert refused.code == 3 and f'allow = "{mode}"' in refused.err
    assert {event["tag"] for event in events(study, "disclosing")} == {"description"}
    assert_nothing_was_charged(study)


def test_a_large_linear_job_on_shares_skips_the_clusters_and_a_kernel_job_buys_them(tmp_path):
    study = enrol(tmp_path, blobs(5200), "vertical")
    linear, again = (trained(study, *LINEAR, "--dp-epsilon", 8) for _ in range(2))
    assert "noisy/clusters" not in {event["tag"] for event in events(study, "disclosing")}
    assert not bought_figures(study, again) and accuracy(linear, TEST) > 0.9
    assert bought_figures(study, trained(study, "--dp-epsilon", 8))
    assert "noisy/clusters" in {event["tag"] for event in events(study, "disclosing")}
