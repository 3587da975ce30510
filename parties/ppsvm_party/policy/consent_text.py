"""What a party consents to by joining a study, in plain words. The lists come from the table of disclosures."""

from typing import get_args

from ppsvm_common.study.config import StudyConfig
from ppsvm_common.study.description import Policy
from ppsvm_common.study.disclosures import ALL, Audience, Disclosure


def consent_text(study: StudyConfig, policy: Policy) -> list[str]:
    ruled_out = {"kernel"} if policy.allow != "kernel" else set()
    if study.partition == "horizontal":
        ruled_out.add("ids")
    if policy.allow == "kernel":
        mode = "THE COORDINATOR CAN LARGELY REBUILD THE TABLE, your rows included."
    else:
        mode = "no cell of yours and no kernel entry is sent, but exact results can give rows away."
    if len(study.parties) == 2:
        subtraction = "This study has two parties, so by subtraction the other party learns"
    else:
        subtraction = "By subtraction, all the other parties acting together would learn"
    if policy.auto_approve:
        ledger = "Your config has auto_approve = true: several jobs together may then reveal single rows."
    else:
        ledger = 'A job that differs from an earlier one by a few rows or cells waits for your "ppsvm party approve".'
    lines = [
        "Who learns what, in the jobs that your daemon takes part in.",
        f'Your config has allow = "{policy.allow}": {mode}',
        f"{subtraction} your own counts, means and deviations.",
        f"Your daemon refuses a table, overlap, class or column with fewer than {policy.min_rows} rows (min_rows).",
        ledger,
        "All this holds only while the members follow the protocol and the coordinator colludes with no party.",
    ]
    possible = [entry for entry in Disclosure if not entry.when & ruled_out]
    for audience in get_args(Audience):
        lines += ["", f"In detail, {audience} may {'learn' if audience == ALL else 'also learn'}:"]
        lines += [f"  - {entry.sentence}" for entry in possible if entry.audience == audience]
    return lines
