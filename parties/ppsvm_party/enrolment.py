"""A party's side of enrolment: it makes its key and its card, and joins a study whose fingerprint it has checked."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ppsvm_common.errors import BadInput
from ppsvm_common.files import make_private_folder
from ppsvm_common.study.config import CONFIG_FILE, COORDINATOR, STUDY_FILE, Membership, Party, StudyConfig, check_name
from ppsvm_common.study.enrolment import (
    CARD_SUFFIX,
    Card,
    adopt,
    check_unused,
    holds_key_of,
    is_party_folder,
    keep_copy,
    next_identity,
    short_fingerprint,
)
from ppsvm_common.study.identity import KEY_FILE, Identity
from ppsvm_common.system import require_linux
from ppsvm_party.config import PartyConfig


def party_folder(folder: Path) -> Path:
    """Return the folder, or refuse it if it is not a party's."""
    require_linux()
    if not is_party_folder(folder):
        raise BadInput(f"{folder} is not a party's folder: it has no {CONFIG_FILE}.", '"ppsvm party init" makes one.')
    return folder


def init_party(
    folder: Path, name: str, address: str | None, tables: Sequence[Path], settings: Mapping[str, Any]
) -> Path:
    """Make a party's key and config. Returns the path of its card."""
    check_unused(folder)
    for table in tables:
        if not table.is_file():
            raise BadInput(f"--table names {table}, which is not a file.")
    if len({table.resolve() for table in tables}) < len(tables):
        raise BadInput("--table names one file twice, so its rows would count twice.", "Name it once.")
    if name.casefold() == COORDINATOR:
        raise BadInput(f"No party may be named {COORDINATOR}.", "Choose another --name.")
    if "listen" in settings and not address:
        raise BadInput("--listen needs --address. Without one, the party dials out and opens no port.")
    if "proxy" in settings and address:
        raise BadInput("--proxy is for a party that dials out.", "Leave out --address.")
    identity = Identity.generate()
    certificate = identity.certify(check_name(name))
    party = Party.parse({"name": name, "address": address, "certificate": certificate}, "the flags")
    listen, files = (
        address and f"127.0.0.1:{address.rpartition(':')[2]}",
        [_seen_from(folder, table) for table in tables],
    )
    config = PartyConfig.parse({"listen": listen, "tables": files, **settings}, "the flags")
    make_private_folder(folder)
    identity.save(folder / KEY_FILE)
    config.write_toml(folder / CONFIG_FILE)
    return _write_card(folder, party)


def renew_party(folder: Path, address: str | None) -> Path:
    """Make a new key, to be used from the next `join`. Returns the path of its card."""
    if (party_folder(folder) / STUDY_FILE).exists():
        me = Membership.load(folder).me
    elif cards := sorted(folder.glob(f"*{CARD_SUFFIX}")):
        me = Card.read_toml(cards[0]).party
    else:
        raise BadInput(f"{folder} has neither a study nor a card.", 'Start with "ppsvm party init" in a new folder.')
    changes = {"certificate": next_identity(folder).certify(me.name)} | ({"address": address} if address else {})
    return _write_card(folder, Party.parse(dict(me) | changes, "the flags"))


def place_in(study: StudyConfig, folder: Path) -> Party:
    """Return the party whose key is in this folder. Refuse a study that it could not serve."""
    party_folder(folder)
    me = next((party for party in study.parties if holds_key_of(folder, party)), None)
    if me is None:
        cause = f"This study has no party with the key in {folder}: its card was left out, or changed on the way."
        raise BadInput(cause, "Tell every member not to use this study, and send the card again.")
    study.check_dates()
    return me


def join(folder: Path, study: StudyConfig, fingerprint: str) -> None:
    """Adopt the study if it has the fingerprint that the owner heard from the other members."""
    place_in(study, folder)
    # The alphabet has no 0, 1 or 8, so each can only be a misread letter.
    heard = re.sub(r"[\s-]", "", fingerprint).upper().translate(str.maketrans("018", "OIB"))
    expected = short_fingerprint(study).replace("-", "")
    if heard != expected:
        advice = "If you typed it correctly, the file is not the one that the others have: ask for it again."
        if len(heard) != len(expected):
            advice = f"A fingerprint has {len(expected)} letters and digits, and yours has {len(heard)}."
        raise BadInput("The fingerprint does not match this study, so nothing was joined.", advice)
    adopt(folder, study)


def _write_card(folder: Path, party: Party) -> Path:
    path = folder / f"{party.name}{CARD_SUFFIX}"
    keep_copy(path)
    Card(version=1, party=party).write_toml(path)
    return path


def _seen_from(folder: Path, table: Path) -> str:
    """Spell a table's path so that one inside the folder moves with it. A link stays a link, to be repointed later."""
    folder, table = folder.absolute(), table.absolute()
    return str(table.relative_to(folder) if table.is_relative_to(folder) else table)


def changes_text(study: StudyConfig, joined: Path) -> list[str]:
    """Say how the study differs from the copy that a party joined before, if there is one."""
    if not joined.exists():
        return []
    try:
        earlier = StudyConfig.read_toml(joined)
    except BadInput:
        return ["Your present copy cannot be read, so the changes are not listed."]
    before, after = ({member.name: member.certificate for member in each.members} for each in (earlier, study))
    changes = [
        *(f"{name} is added" for name in after if name not in before),
        *(f"{name} is dropped" for name in before if name not in after),
        *(f"{name} has a new certificate" for name in after if before.get(name, after[name]) != after[name]),
        *(f"other {term}" for term in study.differences(earlier.digests()) if term not in ("members", "certificates")),
    ]
    return [f"Changed since you last joined: {'; '.join(changes)}."] if changes else []
