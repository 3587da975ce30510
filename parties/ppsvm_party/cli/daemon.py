"""The commands by which a party's operator runs its daemon: party serve, health, log and approve."""

import asyncio
import itertools
import sys
from collections.abc import Iterator

from ppsvm_common.cli.flags import Args
from ppsvm_common.cli.output import notify, show_result
from ppsvm_common.errors import BadInput, MachineFault, Unreachable
from ppsvm_common.steps import in_plain_words
from ppsvm_party.cli.operator import operator_of
from ppsvm_party.enrolment import party_folder
from ppsvm_party.policy.audit_log import AuditLog, Event
from ppsvm_party.policy.gate import approve
from ppsvm_party.policy.job_text import options_text
from ppsvm_party.policy.ledger import Ledger
from ppsvm_party.server.daemon import serve
from ppsvm_party.server.health import check_health
from ppsvm_party.site import Site

_NOT_DETAILS = ("version", "time", "event", "job", "previous", "hash")


def run_serve(args: Args) -> None:
    def ready(site: Site) -> None:
        print(f'{site.name} ready {site.config.way_of(site.membership)}; allows "{site.config.allow}"', flush=True)

    try:
        asyncio.run(serve(args.folder, ready, lifeline=sys.stdin.fileno() if args.until_stdin_closes else None))
    except MachineFault as fault:  # It may pass, so a supervisor should try again.
        raise Unreachable(fault.cause, fault.remedy, member=fault.member) from None


def run_health(args: Args) -> None:
    asyncio.run(check_health(args.folder))


def run_log(args: Args) -> None:
    log = AuditLog(party_folder(args.folder))
    reading = log.read()
    events = [event for event in reading.events if args.job in (None, event.get("job"))]
    lines = list(_log_lines(events))
    notify(f"Line {line} is incomplete, as after a crash." for line in reading.torn)
    if reading.fault:
        if not args.json:
            show_result(args, {}, lines)
        raise BadInput(f"{log.path} does not verify: {reading.fault}.")
    last = reading.events[-1]["hash"] if reading.events else None
    ending = f"The chain of {len(reading.events):,} lines is intact. Last hash: {last}" if last else "The log is empty."
    show_result(args, {"intact": True, "last_hash": last, "events": events}, [*lines, ending])


def _log_lines(events: list[Event]) -> Iterator[str]:
    """Show a step's disclosures on one line, by their tags, and explain each tag once at the end."""
    # Events without a tag are never grouped.
    for _, group in itertools.groupby(events, lambda e: (e.get("job"), e.get("step")) if "tag" in e else id(e)):
        first, *others = group
        details = {key: value for key, value in first.items() if key not in _NOT_DETAILS}
        if "step" in details:
            details["step"] = in_plain_words(str(details["step"]))
        if isinstance(details.get("options"), dict):
            details["options"] = options_text(details["options"])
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


def run_approve(args: Args) -> None:
    ledger = Ledger(party_folder(args.folder))
    waiting = ledger.waiting()
    if args.job and args.job != (waiting and waiting.job):
        instead = f"Job {waiting.job} does; see it with --show." if waiting else "Nothing does."
        raise BadInput(f"Job {args.job} does not wait for approval.", instead)
    if waiting is None:
        show_result(args, {"job": None, "approved": False}, ["Nothing waits for approval."])
        return
    if not args.show:
        approve(ledger, AuditLog(args.folder), waiting, by=operator_of(args.folder))
    lines = [
        f"Job {waiting.job} asked to {waiting.asked}, on {waiting.inputs.rows:,} pooled rows. Its options:",
        *(f"  {options_text({name: value})}" for name, value in waiting.options.items()),
        *waiting.reasons,
        "Not approved yet." if args.show else "Approved for exactly these inputs. The coordinator can train again.",
    ]
    result = {"job": waiting.job, "task": waiting.asked, "options": waiting.options, "reasons": waiting.reasons}
    show_result(args, result | {"approved": not args.show}, lines)
