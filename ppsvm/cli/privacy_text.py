"""How the commands show what a private job spends, and the noisy score with which it ends."""

from typing import Any

from ppsvm.report.formats import noisy_percent, points, privacy_cost
from ppsvm_common.cli.output import say
from ppsvm_common.study.model_file import Header


def state_cost(epsilon: float, delta: float) -> None:
    say(f"This job may spend up to {privacy_cost(epsilon, delta)} of each party's privacy budget.")


def describe_privacy(header: Header) -> tuple[dict[str, Any], list[str]]:
    """Return the fields for `--json`, and the lines to print."""
    privacy = header.privacy
    if privacy is None:
        return {"privacy": None}, ["The results have no noise, and can show rows."] if header.origin else []
    if privacy.accuracy is None or privacy.baseline is None or privacy.accuracy_noise is None:
        return {"privacy": header.guarantee}, [
            f"Privacy: this job spent {privacy_cost(privacy.epsilon, privacy.delta)}."
        ]
    result = {"privacy": header.guarantee, "noisy_accuracy": privacy.accuracy, "baseline": privacy.baseline}
    return result, [
        f"Privacy: this job spent {privacy_cost(privacy.epsilon, privacy.delta)}.",
        f"Estimated accuracy: about {noisy_percent(privacy.accuracy)} "
        f"(noise {points(privacy.accuracy_noise)}); "
        f"always predicting the most common class gives {noisy_percent(privacy.baseline)}.",
    ]
