"""The flag --dp-epsilon, and what the commands say of a job's privacy."""

import math
import tomllib

import pytest

import ppsvm
from ppsvm.api.options import Settings
from ppsvm.simulation.simulator import OWNERS_POLICY, granted_text
from ppsvm_common.accounting import rho_of
from ppsvm_common.study.policy import Policy
from ppsvm_coordinator.jobs import train
from tests.ppsvm.noisy_models import as_private
from tests.support.studies import patients, run

LINEAR = ["--kernel", "linear"]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("privacy") / "patients.csv"
    patients().to_csv(path, index=False)
    return path


@pytest.fixture
def asked(monkeypatch):
    """The requests of jobs whose noisy figures are those of `as_private`."""
    requests = []

    async def train_with_known_figures(membership, request, watch, dask):
        requests.append(request)
        watch.stated(4, 1e-6)
        exact = request.model_copy(update={"disclose": "exact-model", "dp_epsilon": None})
        outcome = await train(membership, exact, watch, dask)
        return outcome._replace(model=as_private(outcome.model))

    monkeypatch.setattr("ppsvm.api.study.train", train_with_known_figures)
    return requests


def test_a_private_job_states_its_cost_and_its_noisy_accuracy(hospitals, asked):
    shown = run("train", hospitals.coordinator, *LINEAR, "--dp-epsilon", 4, "--folds", 2)
    assert "This job may spend up to epsilon = 4 at delta = 1e-06" in shown.err
    assert "spent epsilon = 3.5 at delta = 1e-06" in shown.out and "counts are noisy" in shown.out
    accuracy = "Estimated accuracy: about 84% (noise 1 point); always predicting the most common class gives 54%."
    assert accuracy in shown.out.splitlines() and "converged" not in shown.out
    assert 'Classes: "' in shown.out and "too rare to be named" in shown.out

    result = hospitals.train(*LINEAR, "--dp-epsilon", "auto").json
    assert result["privacy"] == {"epsilon": 3.5, "delta": 1e-6}
    assert (result["noisy_accuracy"], result["baseline"], result["converged"]) == (0.8412, 0.538, True)
    assert ppsvm.Study(hospitals.coordinator).train(kernel="linear", dp_epsilon=0.5).privacy.epsilon == 3.5
    assert [request.dp_epsilon for request in asked] == [4, None, 0.5]


@pytest.mark.parametrize("mode", ["exact-model", "kernel"])
def test_an_exact_job_has_no_epsilon_and_says_so(hospitals, mode):
    result = hospitals.train(*LINEAR, "--disclose", mode).json
    assert result["privacy"] is None and not {"noisy_accuracy", "baseline"} & set(result)
    shown = run("train", hospitals.coordinator, *LINEAR, "--disclose", mode)
    assert "no noise, and can show rows" in shown.out and "epsilon" not in shown.out + shown.err


@pytest.mark.parametrize("epsilon", ["2", "auto"])
def test_an_epsilon_is_refused_where_there_is_no_noise(hospitals, table, epsilon):
    assert run("fit", table, "--label", "label", "--json").json["privacy"] is None
    for *command, cause in [
        ("fit", table, "--label", "label", "fit adds no noise"),
        ("tune", table, "--label", "label", "needs --split"),
        ("train", hospitals.coordinator, "--disclose", "exact-model", "exact-model adds no noise"),
        ("tune", hospitals.coordinator, "--disclose", "kernel", "kernel adds no noise"),
        ("simulate", table, "--label", "label", "--split", "vertical", "--disclose", "kernel", "kernel adds no noise"),
    ]:
        refused = run(*command, "--dp-epsilon", epsilon)
        assert refused.code == 2 and cause in refused.err
    with pytest.raises(ppsvm.BadInput, match="fit adds no noise"):
        ppsvm.fit(table, "label", dp_epsilon=2)


@pytest.mark.parametrize("epsilon", [0, -1, math.nan, math.inf, 1.1e6])
def test_an_epsilon_out_of_range_is_refused(hospitals, epsilon):
    refused = run("train", hospitals.coordinator, f"--dp-epsilon={epsilon}")
    assert refused.code == 2 and "a number over 0 and at most 1,000,000" in refused.err


@pytest.mark.parametrize("epsilon", ["3", True, [1, 2]])
def test_an_epsilon_of_another_type_is_refused(epsilon):
    with pytest.raises(ppsvm.BadInput, match="auto, or a number"):
        Settings.of({"dp_epsilon": epsilon})


@pytest.mark.parametrize(("flags", "budget"), [([], 30), (["--dp-epsilon", 8], 8)])
def test_split_gives_each_party_a_real_budget(table, tmp_path, flags, budget):
    made = run("split", table, "--label", "label", "--split", "horizontal", "--out", tmp_path, *flags)
    assert f"epsilon = {budget} at delta = 1e-06 in all" in made.err
    assert [tomllib.loads(path.read_text())["dp_epsilon"] for path in tmp_path.glob("*/party.toml")] == [budget] * 3


@pytest.mark.parametrize(
    ("allow", "risk"), [("model", "only noisy"), ("exact-model", "can show rows"), ("kernel", "rebuild the table")]
)
def test_a_simulated_budget_never_runs_out(allow, risk):
    policy = Policy(allow=allow, **OWNERS_POLICY)
    assert policy.budget_rho > 1e5 * rho_of(1e6)
    text = granted_text(policy)
    assert f'allows "{allow}"' in text and risk in text and "never runs out" in text
    assert ("approves" in text) == (allow != "model")
