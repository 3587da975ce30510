"""The command `check`."""

from collections.abc import Callable
from pathlib import Path

from ppsvm_common.cli.flags import Args, given
from ppsvm_common.cli.output import Reported, show_result
from ppsvm_common.data.columns import COLUMN_LISTS, ColumnOptions
from ppsvm_common.study.job import Mode
from ppsvm_common.study.preflight import Preflight
from ppsvm_party.preflight import check_own_files


def run_check(args: Args, check: Callable[[Path, Mode, ColumnOptions], Preflight] = check_own_files) -> None:
    report = check(args.folder, args.disclose, ColumnOptions(**given(args, COLUMN_LISTS)))
    lines = [f"Study fingerprint {report.fingerprint}"] if report.fingerprint else []
    listed = []
    for member, findings in report.findings.items():
        if not (member or findings):
            continue
        state = "not ready" if any(finding.exit_code for finding in findings) else "ok"
        summary = f" ({report.summaries[member]})" if member in report.summaries else ""
        lines.append(f"{member or 'Across parties'}: {state}{summary}")
        if member in report.balances:
            lines.append(f"  budget: {report.balances[member].text}")
        for finding in findings:
            level = "error" if finding.exit_code else "warning"
            lines.append(f"  {level}, {finding.topic}: {finding.text}")
            listed.append({"member": member or None, "level": level, **finding.model_dump()})
    errors = sum(finding["level"] == "error" for finding in listed)
    result: dict[str, object] = {
        "ok": not errors,
        "exit_code": report.exit_code,
        "fingerprint": report.fingerprint,
        "findings": listed,
    }
    result["budgets"] = {party: balance.model_dump() for party, balance in report.balances.items()}
    show_result(args, result, [*lines, f"Errors: {errors}. Warnings: {len(listed) - errors}."])
    if report.exit_code:
        raise Reported(report.exit_code)
