"""How the commands show what a private job spends, and the noisy score with which it ends."""

from collections.abc import Mapping
from typing import Any

from ppsvm.api.forecast import Forecast
from ppsvm.report.formats import noisy_percent, points, privacy_cost
from ppsvm_common.cli.flags import Args
from ppsvm_common.cli.output import Reported, say, show_result
from ppsvm_common.study.model_file import Header
from ppsvm_common.study.policy import Balance
from ppsvm_common.svm.metrics import Estimate
from ppsvm_common.svm.verdicts import with_interval


def state_cost(epsilon: float, delta: float) -> None:
    say(f"This job may spend up to {privacy_cost(epsilon, delta)} of each party's privacy budget.")


def show_forecast(args: Args, forecast: Forecast) -> None:
    """End a dry run with the exit code of the refusal that the job would meet."""
    show_result(args, forecast.as_json(), forecast.lines())
    if forecast.exit_code:
        raise Reported(forecast.exit_code)


def describe_balances(balances: Mapping[str, Balance]) -> tuple[dict[str, Any], list[str]]:
    """The party that has least left is the one that will refuse first."""
    if not balances:
        return {}, []
    party, least = min(balances.items(), key=lambda each: each[1].left_epsilon)
    where = "each party" if len(set(balances.values())) == 1 and len(balances) > 1 else party
    part = max(0.0, 1 - least.spent_rho / least.budget_rho)
    line = f"Budget: {part:.0%} is left at {where}, where one more job may have epsilon {least.left_epsilon:g}."
    return {"balances": {name: each.model_dump() for name, each in balances.items()}}, [line]


def describe_privacy(header: Header) -> tuple[dict[str, Any], list[str]]:
    """Return the fields for `--json`, and the lines to print."""
    privacy = header.privacy
    if privacy is None:
        return {"privacy": None}, ["The results have no noise, and can show rows."] if header.origin else []
    spent = f"Privacy: this job spent {privacy_cost(privacy.epsilon, privacy.delta)}."
    if privacy.accuracy is None or privacy.baseline is None or privacy.accuracy_noise is None:
        figures = {name: estimate.model_dump() for name, estimate in privacy.estimates.items()}
        return {"privacy": header.guarantee, "estimates": figures}, [spent, *_estimate_lines(privacy.estimates)]
    result = {"privacy": header.guarantee, "noisy_accuracy": privacy.accuracy, "baseline": privacy.baseline}
    if header.is_weighted and {"sensitivity", "specificity"} <= privacy.estimates.keys():
        found, spared = (with_interval(name, privacy.estimates[name]) for name in ("sensitivity", "specificity"))
        return result, [spent, f"Estimated sensitivity: about {found}; specificity: about {spared}."]
    return result, [
        spent,
        f"Estimated accuracy: about {noisy_percent(privacy.accuracy)} "
        f"(noise {points(privacy.accuracy_noise)}); "
        f"always predicting the most common class gives {noisy_percent(privacy.baseline)}.",
    ]


def _estimate_lines(estimates: dict[str, Estimate]) -> list[str]:
    shown = {name: with_interval(name, estimate) for name, estimate in estimates.items()}
    if "rmse" in shown:
        return [f"Estimated RMSE: about {shown['rmse']}; predicting the mean gives {shown['baseline_rmse']}."]
    return [f"Training rows outside: about {shown['outside']}."] if "outside" in shown else []
