"""check."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppsvm.cli import flags
from ppsvm.cli.flags import Args
from ppsvm.cli.output import Reported, show_result

if TYPE_CHECKING:
    from ppsvm.preflight import Preflight


def add_commands(commands: "flags.Commands") -> None:
    parser = flags.add_command(commands, "check", _check, "list every problem that would stop a job; no data moves")
    parser.add_argument(
        "folder", type=Path, metavar="DIR", help="the coordinator's folder checks every party; a party's, its own files"
    )
    flags.add_disclose(parser)
    for flag in "--drop", "--keep", "--categorical":
        parser.add_argument(
            flag, action="extend", type=flags.comma_list, default=[], metavar="COL,...", help="as it will be in train"
        )


def _check(args: Args) -> None:
    from ppsvm.preflight import check

    report = check(args.folder, args.disclose, flags.settings_of(args).columns)
    show_result(args, *_describe(report))
    if report.exit_code:
        raise Reported(report.exit_code)


def _describe(report: "Preflight") -> tuple[dict[str, Any], list[str]]:
    lines = [f"Study fingerprint {report.fingerprint}"] * bool(report.fingerprint)
    listed = []
    for member, findings in report.findings.items():
        if not (member or findings):
            continue
        state = "not ready" if any(finding.exit_code for finding in findings) else "ok"
        summary = f" ({report.summaries[member]})" if member in report.summaries else ""
        lines.append(f"{member or 'Across parties'}: {state}{summary}")
        for finding in findings:
            level = "error" if finding.exit_code else "warning"
            lines.append(f"  {level}, {finding.topic}: {finding.text}")
            listed.append({"member": member or None, "level": level, **finding.model_dump()})
    errors = sum(finding["level"] == "error" for finding in listed)
    lines.append(f"Errors: {errors}. Warnings: {len(listed) - errors}.")
    result = {"ok": not errors, "exit_code": report.exit_code, "fingerprint": report.fingerprint, "findings": listed}
    return result, lines
