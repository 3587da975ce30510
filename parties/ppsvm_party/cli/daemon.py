"""The commands by which a party's operator runs its daemon: party serve, health and approve."""

import asyncio
import sys

from ppsvm_common.cli.flags import Args
from ppsvm_common.cli.output import show_result
from ppsvm_common.errors import BadInput, MachineFault, Unreachable
from ppsvm_party.cli.operator import operator_of
from ppsvm_party.enrolment import party_folder
from ppsvm_party.policy.gate import approve
from ppsvm_party.policy.job_text import options_text
from ppsvm_party.policy.ledger import Ledger
from ppsvm_party.server.daemon import serve
from ppsvm_party.server.health import check_health
from ppsvm_party.site import Site


def run_serve(args: Args) -> None:
    def ready(site: Site) -> None:
        print(f'{site.name} ready {site.config.way_of(site.membership)}; allows "{site.config.allow}"', flush=True)

    try:
        asyncio.run(
            serve(party_folder(args.folder), ready, lifeline=sys.stdin.fileno() if args.until_stdin_closes else None)
        )
    except MachineFault as fault:  # It may pass, so a supervisor should try again.
        raise Unreachable(fault.cause, fault.remedy, member=fault.member) from None


def run_health(args: Args) -> None:
    asyncio.run(check_health(args.folder))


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
        approve(ledger, waiting, by=operator_of(args.folder))
    lines = [
        f"Job {waiting.job} asked to {waiting.asked}, on {waiting.inputs.rows:,} pooled rows. Its options:",
        *(f"  {options_text({name: value})}" for name, value in waiting.options.items()),
        *waiting.reasons,
        "Not approved yet." if args.show else "Approved for exactly these inputs. The coordinator can train again.",
    ]
    result = {"job": waiting.job, "task": waiting.asked, "options": waiting.options, "reasons": waiting.reasons}
    show_result(args, result | {"approved": not args.show}, lines)
