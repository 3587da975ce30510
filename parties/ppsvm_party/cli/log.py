"""The command `party log`."""

import io
import itertools
from collections.abc import Iterator
from pathlib import Path

from ppsvm_common.cli.flags import Args
from ppsvm_common.cli.output import notify, show_result
from ppsvm_common.errors import BadInput
from ppsvm_common.files import read_file
from ppsvm_common.steps import in_plain_words
from ppsvm_common.study.config import CONFIG_FILE
from ppsvm_common.study.description import Finding
from ppsvm_party.cli.operator import operator_of
from ppsvm_party.config import PartyConfig
from ppsvm_party.enrolment import party_folder
from ppsvm_party.policy.audit_log import WAY_OUT, AuditLog
from ppsvm_party.policy.budget import Budget
from ppsvm_party.policy.job_text import options_text
from ppsvm_party.policy.recovery import recover_records
from ppsvm_party.store.log_chain import CLOSED, NO_HASH, ChainReading, Event

_NOT_DETAILS = ("version", "time", "event", "job", "previous", "hash")


def run_log(args: Args) -> None:
    log = AuditLog(party_folder(args.folder))
    if args.rotate or args.acknowledge:
        _archive(args, log)
        return
    reading = _read_archive(args.archive) if args.archive else log.read()
    events = [event for event in reading.events if args.job in (None, event.get("job"))]
    lines = list(_log_lines(events))
    notify(f"Line {line} is incomplete, as after a crash." for line in reading.torn)
    if reading.fault:
        if not args.json:
            show_result(args, {}, lines)
        raise BadInput(f"{args.archive or log.path} does not verify: {reading.fault}.", "" if args.archive else WAY_OUT)
    first, last = (reading.events[0]["previous"], reading.last) if reading.events else (NO_HASH, None)
    follows = None if first == NO_HASH else first
    lines += [f"It follows {reading.events[0]['archive']}, whose last hash must be {follows}"] if follows else []
    ending = f"The chain of {len(reading.events):,} lines is intact. Last hash: {last}" if last else "The log is empty."
    show_result(args, {"intact": True, "follows": follows, "last_hash": last, "events": events}, [*lines, ending])


def _archive(args: Args, log: AuditLog) -> None:
    if args.job:
        raise BadInput("--job only chooses what is shown, so it cannot go with --rotate or --acknowledge.")
    folder, by = log.party_folder, operator_of(log.party_folder)
    policy = PartyConfig.read_toml(folder / CONFIG_FILE)
    archive = recover_records(folder, policy, by if args.acknowledge else None)
    if args.rotate:
        archive = log.rotate(by)
    if isinstance(spent := Budget(folder, policy).spent_or_fault(), Finding):
        notify([f"{folder}: {spent.text}"])
    done = f"The log so far is in {archive}, which may be moved away. Its totals are carried over."
    show_result(args, {"archive": archive and str(archive)}, [done if archive else "The log verifies as it is."])


def _read_archive(path: Path) -> ChainReading:
    reading, text = ChainReading(), read_file(path)
    reading.events = list(reading.follow(io.BytesIO(text), len(text)))
    if [event.get("event") for event in reading.events[-1:]] != [CLOSED]:
        reading.fault = reading.fault or "it lacks the line with which --rotate closes an archive"
    return reading


def _log_lines(events: list[Event]) -> Iterator[str]:
    """Show a step's disclosures on one line, by their tags, and explain each tag once at the end."""
    # Events without a tag are never grouped.
    for _, group in itertools.groupby(events, lambda e: (e.get("job"), e.get("step")) if "tag" in e else id(e)):
        first, *others = group
        details = {key: value for key, value in first.items() if key not in _NOT_DETAILS}
        if "step" in details:
            details["step"] = in_plain_words(str(details["step"]))
        details |= {key: options_text(value) for key, value in details.items() if isinstance(value, dict)}
        if "tag" in first:
            details = {key: value for key, value in details.items() if key not in ("tag", "to", "what")}
            for event in first, *others:
                details.setdefault(f"to {event.get('to')}", []).append(event["tag"])
        text = "; ".join(
            f"{key}: {' '.join(map(str, value)) if isinstance(value, list) else value}"
            for key, value in details.items()
        )
        yield f"{first.get('time')!s:.19}Z {first.get('job') or '-'!s:16} {first.get('event')!s:10} {text}"
    if meanings := {f"  {event['tag']}: {event.get('what')}": None for event in events if "tag" in event}:
        yield from ["What those disclosures are:", *meanings]
