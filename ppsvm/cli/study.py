"""The coordinator's commands that manage a study."""

import time
from pathlib import Path

from ppsvm.cli import flags
from ppsvm.event_loop import wait_for
from ppsvm_common.cli.flags import Args, Parser, add_folder
from ppsvm_common.cli.output import Reported, notify, say
from ppsvm_common.errors import BadInput, PpsvmError, Refused, Unreachable
from ppsvm_common.study.config import STUDY_FILE, Membership, StudyConfig
from ppsvm_common.study.enrolment import short_fingerprint, terms_text
from ppsvm_coordinator.enrolment import add_parties, create_study, drop_parties, renew_coordinator
from ppsvm_coordinator.jobs import answer_queries
from ppsvm_coordinator.preflight import check_parties
from ppsvm_party.cli import check
from ppsvm_party.cli.enrolment import show_study

_MEMBERS_CHANGED = (
    "Stored models still score offline. Scoring through the study, for private support vectors or for columns at "
    "other parties, takes exactly the parties that trained the model: train it again."
)


def _add_cards(parser: Parser) -> None:
    add_folder(parser, "the coordinator's folder")
    parser.add_argument("cards", type=Path, nargs="+", metavar="CARD", help="a party's NAME.card.toml")


add_add = add_replace = _add_cards


def add_create(parser: Parser) -> None:
    _add_cards(parser)
    parser.add_argument("--name", help="of the study (default: the folder's name)")
    flags.add_partition(parser)
    flags.add_roles(parser)


def run_create(args: Args) -> None:
    terms = {"name": args.name or args.folder.resolve().name, "partition": args.split}
    study = create_study(args.folder, args.cards, terms | flags.roles_of(args).model_dump())
    if study.label is None:
        notify(["Without --label, this study can train only --type one-class."])
    _announce(args, study)


def run_add(args: Args) -> None:
    _announce(args, add_parties(args.folder, args.cards, replace=False))
    notify([_MEMBERS_CHANGED])


def run_replace(args: Args) -> None:
    _announce(args, add_parties(args.folder, args.cards, replace=True))


def add_drop(parser: Parser) -> None:
    add_folder(parser, "the coordinator's folder")
    parser.add_argument("names", nargs="+", metavar="NAME", help="a party")


def run_drop(args: Args) -> None:
    _announce(args, drop_parties(args.folder, args.names))
    notify([_MEMBERS_CHANGED])


def run_renew(args: Args) -> None:
    if args.address:
        raise BadInput("--address is for a party: nobody dials the coordinator.")
    _announce(args, renew_coordinator(args.folder))


def _announce(args: Args, study: StudyConfig) -> None:
    lines = [
        *terms_text(study),
        f"Fingerprint: {short_fingerprint(study)}",
        f"Send {args.folder / STUDY_FILE} to every party, and read the fingerprint out to them all, such as on a call.",
        'Train only once each has told you that "ppsvm study join" accepted it.',
    ]
    show_study(args, study, lines)


def run_check(args: Args) -> None:
    check.run_check(args, lambda folder, *job: wait_for(check_parties(Membership.load(folder), *job)))


def add_answer(parser: Parser) -> None:
    add_folder(parser, "the coordinator's folder")
    parser.add_argument("--watch", action="store_true", help="keep answering until stopped")


def run_answer(args: Args) -> None:
    shown: set[str] = set()
    while True:
        failures = _answer_waiting(args.folder)
        for message in {str(failure) for failure in failures} - shown:
            say(f"error: {message}")
        if not args.watch:
            break
        shown = {str(failure) for failure in failures}  # A failure that lasts is shown only once.
        time.sleep(1)
    if failures:
        raise Reported(max(failure.exit_code for failure in failures))


def _answer_waiting(folder: Path) -> list[PpsvmError]:
    def show(party: str, rows: int) -> None:
        print(f"Scored {rows:,} rows for {party}.", flush=True)

    try:
        return wait_for(answer_queries(Membership.load(folder), show))
    except (Refused, Unreachable) as error:
        return [error]
