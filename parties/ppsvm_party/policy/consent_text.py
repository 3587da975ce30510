"""A study's terms, and what a party consents to by joining it, in plain words."""

from ppsvm_common.study.config import StudyConfig
from ppsvm_common.study.description import Policy


def consent_text(study: StudyConfig, policy: Policy) -> list[str]:
    if len(study.parties) == 2:
        subtraction = "This study has two parties, so a pooled figure minus one's own is the other's:"
        who = "the other party learns"
    else:
        subtraction = "With two parties, a pooled figure minus one's own is the other's. Likewise here,"
        who = "all the other parties acting together would learn"
    if policy.allow == "kernel":
        kernel = [
            '  Your config has allow = "kernel". If the coordinator asks, it also learns the Gram matrix and',
            "  the labels, FROM WHICH IT CAN LARGELY REBUILD THE TABLE, your rows included.",
        ]
    else:
        kernel = ['  Your config has allow = "model": no member sees a row of yours or a kernel entry.']
    if policy.auto_approve:
        ledger = "  Your config has auto_approve = true: several jobs together may then reveal single rows."
    else:
        ledger = '  A job that differs from an earlier one by a few rows or cells waits for your "ppsvm party approve".'
    return [
        "Who learns what, in each job that your daemon takes part in:",
        "  Every member learns the column names, the common category levels, the class names and counts, the row",
        "  and overlap counts, which of its own rows are in the overlap, the pooled column means and deviations,",
        "  a power-of-two bound on the values, when the solver converged, pooled validation scores, and the",
        "  classifier, which can itself tell something about the rows that it was trained on.",
        "  The coordinator also learns which party holds which block of pseudonymous rows, your policy, and the",
        "  kind of any fault in your table.",
        *kernel,
        f"  {subtraction}",
        f"  {who} your own counts, means and deviations.",
        f"  Your daemon refuses a table, overlap, class or column with fewer than {policy.min_rows} rows (min_rows).",
        ledger,
        "  All this holds only while the members follow the protocol and the coordinator colludes with no party.",
    ]
