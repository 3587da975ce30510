"""The commands that manage a study."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ppsvm.cli import flags
from ppsvm.cli.flags import Args
from ppsvm.cli.output import Reported, notify, say, show_result
from ppsvm_common.errors import BadInput, PpsvmError, Refused, Unreachable

if TYPE_CHECKING:
    from ppsvm_common.study.config import StudyConfig

_MEMBERS_CHANGED = (
    "Stored models still score offline. Scoring through the study, for private support vectors or for columns at "
    "other parties, takes exactly the parties that trained the model: train it again."
)


def add_commands(commands: "flags.Commands") -> None:
    study = commands.add_parser("study", help="manage a study").add_subparsers(metavar="COMMAND", required=True)
    create = flags.add_command(study, "create", _create, "make the coordinator's key and study.toml from the cards")
    join = flags.add_command(study, "join", _join, "as a party, check a study's fingerprint and consent to it")
    show = flags.add_command(study, "show", _show, "print a study's terms, members and fingerprint")
    add = flags.add_command(study, "add", _add, "add parties from their cards")
    replace = flags.add_command(study, "replace", _add, "take parties' new cards in place of their old ones")
    drop = flags.add_command(study, "drop", _drop, "take parties out of the study")
    renew = flags.add_command(study, "renew", _renew, "make this member a new key and certificate")
    answer = flags.add_command(study, "answer", _answer, "score the rows that parties have waiting", json=False)
    for parser in create, add, replace, drop, answer:
        parser.add_argument("folder", type=Path, metavar="DIR", help="the coordinator's folder")
    for parser in create, add, replace:
        parser.add_argument("cards", type=Path, nargs="+", metavar="CARD", help="a party's NAME.card.toml")
        parser.set_defaults(replace=parser is replace)

    create.add_argument("--name", help="of the study (default: the folder's name)")
    create.add_argument("--split", required=True, choices=flags.PARTITIONS, help="by rows, by columns, or by blocks")
    flags.add_roles(create)
    join.add_argument("folder", type=Path, metavar="DIR", help="the party's folder")
    join.add_argument("study", type=Path, metavar="STUDY", help="the study.toml that the coordinator sent")
    join.add_argument("--fingerprint", help="as the other members have it (default: ask, after showing the terms)")
    show.add_argument("study", type=Path, metavar="DIR|STUDY", help="a member's folder, or a study.toml")
    drop.add_argument("names", nargs="+", metavar="NAME", help="a party")
    renew.add_argument("folder", type=Path, metavar="DIR", help="the folder of a party or of the coordinator")
    renew.add_argument("--address", metavar="HOST:PORT", help="for a party's new card (default: as before)")
    answer.add_argument("--watch", action="store_true", help="keep answering until stopped")


def _create(args: Args) -> None:
    from ppsvm_coordinator.enrolment import create_study

    terms = {"name": args.name or args.folder.resolve().name, "partition": args.split}
    study = create_study(args.folder, args.cards, terms | flags.roles_of(args).model_dump())
    if study.label is None:
        notify(["Without --label, this study can train only --type one-class."])
    _announce(args, study)


def _add(args: Args) -> None:
    from ppsvm_coordinator.enrolment import add_parties

    _announce(args, add_parties(args.folder, args.cards, replace=args.replace))
    notify([] if args.replace else [_MEMBERS_CHANGED])


def _drop(args: Args) -> None:
    from ppsvm_coordinator.enrolment import drop_parties

    _announce(args, drop_parties(args.folder, args.names))
    notify([_MEMBERS_CHANGED])


def _renew(args: Args) -> None:
    from ppsvm_coordinator.enrolment import renew_coordinator
    from ppsvm_party.enrolment import is_party_folder, renew_party

    if is_party_folder(args.folder):
        card = renew_party(args.folder, args.address)
        lines = [
            f'Made a new key. Send {card} to the coordinator, for "ppsvm study replace".',
            "The old key stays in use until you join the study.toml that comes back.",
        ]
        show_result(args, {"card": str(card)}, lines)
    elif args.address:
        raise BadInput("--address is for a party: nobody dials the coordinator.")
    else:
        _announce(args, renew_coordinator(args.folder))


def _join(args: Args) -> None:
    from ppsvm_common.study.config import CONFIG_FILE, STUDY_FILE, StudyConfig
    from ppsvm_common.study.enrolment import terms_text
    from ppsvm_party.config import PartyConfig
    from ppsvm_party.enrolment import changes_text, join, place_in
    from ppsvm_party.policy.consent_text import consent_text

    study = StudyConfig.read_toml(args.study)
    me = place_in(study, args.folder)
    policy = PartyConfig.read_toml(args.folder / CONFIG_FILE)
    for line in (
        *terms_text(study),
        *changes_text(study, args.folder / STUDY_FILE),
        "",
        *consent_text(study, policy),
        "",
    ):
        say(line)
    join(args.folder, study, args.fingerprint or _ask_fingerprint())
    _show_study(
        args, study, [f"{me.name} has joined. Start or restart its daemon:", f"  ppsvm party serve {args.folder}"]
    )


def _ask_fingerprint() -> str:
    """The file's own fingerprint is not shown: to copy it from the screen would prove nothing."""
    say("To consent, type the fingerprint that you heard from the other members, by another way than the file came:")
    if heard := sys.stdin.readline().strip():
        return heard
    raise BadInput("No fingerprint was given, so nothing was joined.", "Type it, or pass --fingerprint.")


def _show(args: Args) -> None:
    from ppsvm_common.study.config import CONFIG_FILE, STUDY_FILE, StudyConfig
    from ppsvm_common.study.enrolment import short_fingerprint, terms_text
    from ppsvm_party.config import PartyConfig
    from ppsvm_party.enrolment import is_party_folder
    from ppsvm_party.policy.consent_text import consent_text

    study = StudyConfig.read_toml(args.study / STUDY_FILE if args.study.is_dir() else args.study)
    lines = [*terms_text(study), f"Fingerprint: {short_fingerprint(study)}"]
    if is_party_folder(args.study):
        lines += ["", *consent_text(study, PartyConfig.read_toml(args.study / CONFIG_FILE))]
    _show_study(args, study, lines)


def _announce(args: Args, study: "StudyConfig") -> None:
    from ppsvm_common.study.config import STUDY_FILE
    from ppsvm_common.study.enrolment import short_fingerprint, terms_text

    lines = [
        *terms_text(study),
        f"Fingerprint: {short_fingerprint(study)}",
        f"Send {args.folder / STUDY_FILE} to every party, and read the fingerprint out to them all, such as on a call.",
        'Train only once each has told you that "ppsvm study join" accepted it.',
    ]
    _show_study(args, study, lines)


def _show_study(args: Args, study: "StudyConfig", lines: list[str]) -> None:
    from ppsvm_common.study.enrolment import short_fingerprint

    show_result(args, {"fingerprint": short_fingerprint(study), "study": study.model_dump(mode="json")}, lines)


def _answer(args: Args) -> None:
    import time

    shown: set[str] = set()
    while True:
        failures = _answer_waiting(args.folder)
        for message in {str(failure) for failure in failures} - shown:
            say(f"error: {message}")
        if not args.watch:
            break
        shown = {str(failure) for failure in failures}  # One that lasts is shown once.
        time.sleep(1)
    if failures:
        raise Reported(max(failure.exit_code for failure in failures))


def _answer_waiting(folder: Path) -> list[PpsvmError]:
    from ppsvm.event_loop import wait_for
    from ppsvm_common.study.config import Membership
    from ppsvm_coordinator.jobs import answer_queries

    def show(party: str, rows: int) -> None:
        print(f"Scored {rows:,} rows for {party}.", flush=True)

    try:
        return wait_for(answer_queries(Membership.load(folder), show))
    except (Refused, Unreachable) as error:
        return [error]
