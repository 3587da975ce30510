"""What a party consents to by joining a study, in plain words. The lists come from the table of disclosures."""

from typing import get_args

from ppsvm_common.accounting import DEFAULT_EPSILON
from ppsvm_common.study.config import StudyConfig
from ppsvm_common.study.disclosures import ALL, Audience, Disclosure
from ppsvm_common.study.policy import Policy


def consent_text(study: StudyConfig, policy: Policy) -> list[str]:
    lines = [f'Who learns what, in the jobs that your daemon takes part in. Your config has allow = "{policy.allow}".']
    if study.hosted_by:
        lines += _hosting(study)
        policy = policy.model_copy(update={"allow": "model", "max_queries": 0})
    lines += _default_jobs(study, policy) if policy.dp_epsilon else ["With dp_epsilon = 0, it refuses default jobs."]
    if policy.allow != "model":
        lines += _exact_jobs(study, policy)
    if policy.max_queries:
        lines.append("Scores served through the study have no noise, and can show the cells of your scoring_tables.")
    lines.append(f"All this holds only while the members follow the protocol, and {_collusion(study, policy)}.")

    ruled_out = _ruled_out(study, policy)
    possible = [entry for entry in Disclosure if not entry.when & ruled_out]
    for audience in get_args(Audience):
        lines += ["", f"In detail, {audience} may {'learn' if audience == ALL else 'also learn'}:"]
        lines += [f"  - {entry.sentence}" for entry in possible if entry.audience == audience]
    return lines


def _hosting(study: StudyConfig) -> list[str]:
    host, others = study.hosted_by, len(study.parties) - 1
    lines = [
        f"THE COORDINATOR IS HOSTED BY {host}, which is also a party. So your daemon refuses all but default jobs, "
        f"whatever `allow` says. {host} sees the noisy sums, and can subtract its own part and its own noise: what "
        "is left still has all the noise that your budget pays for."
    ]
    if others > 1:
        lines.append(
            f"That does not hold if {host} shares its keys with further parties. Each would take away 1/{others} of "
            f"the noise's variance, so that a job could cost up to {others} times the rho that it is charged."
        )
    return lines


def _default_jobs(study: StudyConfig, policy: Policy) -> list[str]:
    if study.partition == "horizontal":
        rows = "your number of rows"
    else:
        rows = "your number of rows, which of them are in the overlap and have a label"
    return [
        "Default jobs release only noisy sums, and the names of common classes and levels. All of them together are "
        f"differentially private, with dp_epsilon = {policy.dp_epsilon:g} and dp_delta = {policy.dp_delta:g}. "
        "That limits what they tell about any one of your rows.",
        f"A lower epsilon protects more. The default of {DEFAULT_EPSILON:g} is a weak bound for the worst case: "
        "someone who knows all the other rows may still learn much about one.",
        f"Not protected: your columns' names, kinds and number formats, {rows}, the kind of any fault in your table, "
        "timing, and whatever is true of many rows. A person with several rows has less protection.",
    ]


def _exact_jobs(study: StudyConfig, policy: Policy) -> list[str]:
    others = "the other party learns" if len(study.parties) == 2 else "all the other parties together would learn"
    lines = [
        "You also allow exact jobs, which have no noise and no budget: THEIR RESULTS CAN SHOW ROWS OF YOURS. "
        f"In those, by subtraction {others} your own counts, means and deviations.",
    ]
    if policy.allow == "kernel":
        lines.append("Under --disclose kernel THE COORDINATOR CAN LARGELY REBUILD THE TABLE, your rows included.")
    if policy.auto_approve:
        lines.append("With auto_approve = true, no exact job waits for you, even after a single row has changed.")
    else:
        lines.append(
            "The first exact job needs no further approval. Once any party's table has changed, the next waits for "
            'your "ppsvm party approve".'
        )
    return lines


def _collusion(study: StudyConfig, policy: Policy) -> str:
    if study.partition != "horizontal":
        return "the coordinator colludes with no party"
    if study.hosted_by:
        return f"{study.hosted_by} colludes with no other party"
    exact = "" if policy.allow == "model" else ", or with none in an exact job"
    return f"the coordinator colludes with at most one party{exact}"


def _ruled_out(study: StudyConfig, policy: Policy) -> set[str]:
    """The traits that no job of this party can have."""
    possible = {
        "ids": study.partition != "horizontal",
        "noisy": policy.dp_epsilon > 0,
        "exact": policy.allow != "model",
        "shares": policy.allow != "model",
        "kernel": policy.allow == "kernel",
        "scoring": policy.max_queries > 0,
    }
    return {trait for trait, allowed in possible.items() if not allowed}
