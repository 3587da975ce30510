"""The coordinator's commands that manage a study."""

import asyncio
import sys
from pathlib import Path

from ppsvm.cli import records
from ppsvm.column_roles import dictionary_from
from ppsvm.event_loop import wait_for
from ppsvm_common.cli.flags import Args, given
from ppsvm_common.cli.output import Reported, notify, say
from ppsvm_common.errors import BadInput
from ppsvm_common.study.config import STUDY_FILE, Membership, StudyConfig, check_address
from ppsvm_common.study.enrolment import short_fingerprint, terms_text
from ppsvm_common.study.member_folder import protect_folder
from ppsvm_common.text import printable
from ppsvm_coordinator.daemon.answering import answered_text
from ppsvm_coordinator.daemon.serving import serve
from ppsvm_coordinator.enrolment import add_parties, amend_study, create_study, drop_parties, renew_coordinator
from ppsvm_coordinator.jobs import answer_queries
from ppsvm_coordinator.preflight import check_parties
from ppsvm_party.cli import check
from ppsvm_party.cli.enrolment import show_study

_MEMBERS_CHANGED = (
    "Stored models still score offline. Scoring through the study, for private support vectors or for columns at "
    "other parties, takes exactly the parties that trained the model: train it again."
)


def run_create(args: Args) -> None:
    terms = {"name": args.name or args.folder.resolve().name, "partition": args.split}
    terms |= dict(records.roles_of(args)) | {"hosted_by": args.hosted_by}
    study = create_study(args.folder, args.cards, terms, args.address)
    if study.label is None:
        notify(["Without --label, this study can train only --type one-class."])
    _announce(args, study)


def run_add(args: Args) -> None:
    _announce(args, add_parties(args.folder, args.cards, replace=False))
    notify([_MEMBERS_CHANGED])


def run_replace(args: Args) -> None:
    _announce(args, add_parties(args.folder, args.cards, replace=True))


def run_drop(args: Args) -> None:
    _announce(args, drop_parties(args.folder, args.names))
    notify([_MEMBERS_CHANGED])


def run_amend(args: Args) -> None:
    terms = given(args, ["hosted_by"]) | ({"dictionary": dictionary_from(args.dictionary)} if args.dictionary else {})
    if not (terms or args.address):
        raise BadInput("Nothing is to be changed.", "Give --dictionary, --address or --hosted-by.")
    _announce(args, amend_study(args.folder, terms, args.address))


def run_renew(args: Args) -> None:
    _announce(args, renew_coordinator(args.folder, args.address))


def run_serve(args: Args) -> None:
    listen = args.listen and check_address(args.listen)
    asyncio.run(serve(_opened(args.folder), listen, _report))


def _report(line: str) -> None:
    print(printable(line), file=sys.stderr if line.startswith("error:") else sys.stdout, flush=True)


def _announce(args: Args, study: StudyConfig) -> None:
    notify(protect_folder(args.folder))
    lines = [
        *terms_text(study),
        f"Fingerprint: {short_fingerprint(study)}",
        f"Send {args.folder / STUDY_FILE} to every party, and read the fingerprint out to them all, such as on a call.",
        'Train only once each has told you that "ppsvm study join" accepted it.',
    ]
    if not all(party.address for party in study.parties):
        lines.append(f'Keep "ppsvm study serve {args.folder}" running, for the parties that dial out.')
    show_study(args, study, lines)


def _opened(folder: Path) -> Membership:
    membership = Membership.load(folder)
    notify(protect_folder(folder))
    return membership


def run_check(args: Args) -> None:
    check.run_check(args, lambda folder, *job: wait_for(check_parties(_opened(folder), *job)))


def run_answer(args: Args) -> None:
    membership = _opened(args.folder)
    if args.watch:
        asyncio.run(serve(membership, None, _report, takes_calls=False))
    elif failures := wait_for(answer_queries(membership, lambda *query: _report(answered_text(*query)))):
        for message in dict.fromkeys(map(str, failures)):
            say(f"error: {message}")
        raise Reported(max(failure.exit_code for failure in failures))
