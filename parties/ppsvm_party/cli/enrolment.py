"""The commands by which a party enrols: party init, study join, study show and study renew."""

import sys
from pathlib import Path

from ppsvm_common.cli.flags import Args, given
from ppsvm_common.cli.output import notify, say, show_result
from ppsvm_common.errors import BadInput
from ppsvm_common.net.transport import is_loopback
from ppsvm_common.study.config import CONFIG_FILE, STUDY_FILE, StudyConfig
from ppsvm_common.study.enrolment import is_party_folder, short_fingerprint, terms_text
from ppsvm_common.study.member_folder import protect_folder
from ppsvm_common.tables import FileOptions
from ppsvm_party.config import PartyConfig
from ppsvm_party.enrolment import changes_text, init_party, join, place_in, renew_party
from ppsvm_party.policy.consent_text import consent_text


def run_init(args: Args) -> None:
    name = args.name or args.folder.resolve().name
    settings = given(args, ["allow", "listen", "proxy", "dp_epsilon", "dp_delta", *FileOptions.model_fields])
    card = init_party(args.folder, name, args.address, args.table, settings)
    notify(protect_folder(args.folder))
    if args.address and not (args.listen or is_loopback(args.address)):
        notify(["The daemon will listen on loopback only. For other machines to reach it, set `listen` in party.toml."])
    lines = [
        f"Made party {name}{'' if args.address else ', which will dial out and open no port'}. "
        f"Its key never leaves {args.folder}.",
        f"Send {card} to the coordinator; it is public. When study.toml comes back, run:",
        f"  ppsvm study join {args.folder} study.toml",
    ]
    show_result(args, {"name": name, "card": str(card)}, lines)


def run_join(args: Args) -> None:
    study = StudyConfig.read_toml(args.study)
    me = place_in(study, args.folder)
    changes = changes_text(study, args.folder / STUDY_FILE)
    for line in *terms_text(study), *changes, *_consent_lines(study, args.folder), "":
        say(line)
    join(args.folder, study, args.fingerprint or _ask_fingerprint())
    lines = [f"{me.name} has joined. Unless its daemon is running, start it:", f"  ppsvm party serve {args.folder}"]
    show_study(args, study, lines)


def _ask_fingerprint() -> str:
    """Ask without showing the file's own fingerprint: to copy that from the screen would prove nothing."""
    say("To consent, type the fingerprint that you heard from the other members, by another way than the file came:")
    if heard := sys.stdin.readline().strip():
        return heard
    raise BadInput("No fingerprint was given, so nothing was joined.", "Type it, or pass --fingerprint.")


def run_show(args: Args) -> None:
    study = StudyConfig.read_toml(args.study / STUDY_FILE if args.study.is_dir() else args.study)
    consent = _consent_lines(study, args.study) if is_party_folder(args.study) else []
    show_study(args, study, [*terms_text(study), f"Fingerprint: {short_fingerprint(study)}", *consent])


def run_renew(args: Args) -> None:
    card = renew_party(args.folder, args.address)
    lines = [
        f'Made a new key. Send {card} to the coordinator, for "ppsvm study replace".',
        "The old key stays in use until you join the study.toml that comes back.",
    ]
    show_result(args, {"card": str(card)}, lines)


def show_study(args: Args, study: StudyConfig, lines: list[str]) -> None:
    show_result(args, {"fingerprint": short_fingerprint(study), "study": study.model_dump(mode="json")}, lines)


def _consent_lines(study: StudyConfig, folder: Path) -> list[str]:
    return ["", *consent_text(study, PartyConfig.read_toml(folder / CONFIG_FILE))]
