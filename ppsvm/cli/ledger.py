"""A party's log, and its owner's approvals."""

from pathlib import Path
from typing import Any

from ppsvm.cli import flags
from ppsvm.cli.flags import Args
from ppsvm.cli.output import notify, show_result
from ppsvm_common.errors import BadInput
from ppsvm_common.steps import in_plain_words

_NOT_SHOWN = ("version", "time", "event", "job", "tag", "previous", "hash")


def add_commands(commands: "flags.Commands") -> None:
    log = flags.add_command(commands, "log", _log, "verify and show what this party was asked, disclosed and refused")
    log.add_argument("--job", metavar="ID", help="show only this job")
    approve = flags.add_command(commands, "approve", _approve, "show and approve the release that the ledger refused")
    approve.add_argument("--job", metavar="ID", help="approve only if this job's release is the one that waits")
    approve.add_argument("--show", action="store_true", help="show what waits, and approve nothing")
    for parser in log, approve:
        parser.add_argument("folder", type=Path, metavar="DIR", help="the party's folder")


def _log(args: Args) -> None:
    from ppsvm_party.policy.audit_log import AuditLog

    log = AuditLog(_party_folder(args))
    reading = log.read()
    events = [event for event in reading.events if args.job in (None, event.get("job"))]
    lines = [_line(event) for event in events]
    notify(f"Line {line} is incomplete, as after a crash." for line in reading.torn)
    if reading.fault:
        if not args.json:
            show_result(args, {}, lines)
        raise BadInput(f"{log.path} does not verify: {reading.fault}.")
    last = reading.events[-1]["hash"] if reading.events else None
    verdict = (
        f"The chain of {len(reading.events):,} lines is intact. Last hash: {last}" if last else "The log is empty."
    )
    show_result(args, {"intact": True, "last_hash": last, "events": events}, [*lines, verdict])


def _line(event: dict[str, Any]) -> str:
    event = event | ({"step": in_plain_words(str(event["step"]))} if "step" in event else {})
    details = [
        f"{key}: {' '.join(map(str, value)) if isinstance(value, list) else value}"
        for key, value in event.items()
        if key not in _NOT_SHOWN
    ]
    return f"{event.get('time')!s:.19}Z {event.get('job') or '-'!s:16} {event.get('event')!s:10} {'; '.join(details)}"


def _approve(args: Args) -> None:
    import os

    from ppsvm_party.policy.audit_log import AuditLog
    from ppsvm_party.policy.gate import approve
    from ppsvm_party.policy.ledger import Ledger

    ledger = Ledger(_party_folder(args))
    waiting = ledger.waiting()
    if args.job and args.job != (waiting and waiting.job):
        instead = f"Job {waiting.job} does; see it with --show." if waiting else "Nothing does."
        raise BadInput(f"Job {args.job} does not wait for approval. {instead}")
    if waiting is None:
        show_result(args, {"job": None, "approved": False}, ["Nothing waits for approval."])
        return
    if not args.show:
        if (owner := ledger.folder.stat().st_uid) != os.geteuid():
            raise BadInput(
                "The daemon could not read files of yours.", f"Approve as its user: sudo -u '#{owner}' ppsvm ..."
            )
        approve(ledger, AuditLog(args.folder), waiting, by=f"user {os.getuid()}")
    rows = waiting.release.rows
    show_result(
        args,
        {"job": waiting.job, "task": waiting.asked, "reasons": waiting.reasons, "approved": not args.show},
        [
            f"Job {waiting.job} asked to {waiting.asked}, on {rows.own:,} own rows of {rows.pooled:,}.",
            *waiting.reasons,
            "Not approved yet." if args.show else "Approved for exactly these rows. The coordinator can train again.",
        ],
    )


def _party_folder(args: Args) -> Path:
    from ppsvm_common.study.config import CONFIG_FILE

    folder: Path = args.folder
    if not (folder / CONFIG_FILE).is_file():
        raise BadInput(f"{folder} is not a party's folder: it has no {CONFIG_FILE}.")
    return folder
