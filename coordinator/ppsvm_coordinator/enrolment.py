"""The coordinator's side of enrolment: it makes and changes study.toml from the parties' cards."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ppsvm_common.errors import BadInput
from ppsvm_common.files import make_private_folder
from ppsvm_common.study.config import CONFIG_FILE, COORDINATOR, STUDY_FILE, Member, Membership, Party, StudyConfig
from ppsvm_common.study.enrolment import CARD_SUFFIX, Card, adopt, check_unused, holds_key_of, next_identity
from ppsvm_common.study.identity import KEY_FILE, Identity


def create_study(
    folder: Path, cards: Sequence[Path], terms: Mapping[str, Any], address: str | None = None
) -> StudyConfig:
    """Make the coordinator's key and the study. Parties that dial out call `address`."""
    check_unused(folder)
    identity = Identity.generate()
    coordinator = {"name": COORDINATOR, "certificate": identity.certify(COORDINATOR), "address": address}
    study = _checked({**terms, "coordinator": coordinator, "parties": [_read_card(card) for card in cards]})
    make_private_folder(folder)
    identity.save(folder / KEY_FILE)
    study.write_toml(folder / STUDY_FILE)
    return study


def add_parties(folder: Path, cards: Sequence[Path], *, replace: bool) -> StudyConfig:
    """Add parties. With `replace`, each card takes the place of the party of its name, which keeps its position."""
    study = _coordinated(folder)
    parties = {party.name: party for party in study.parties}
    for party in map(_read_card, cards):
        if replace and party.name not in parties:
            raise BadInput(f"The study has no party {party.name} to replace.", '"ppsvm study add" adds one.')
        if not replace and party.name in parties:
            raise BadInput(f"The study already has a party {party.name}.", '"ppsvm study replace" takes its new card.')
        parties[party.name] = party
    return adopt(folder, _checked(dict(study) | {"parties": list(parties.values())}))


def drop_parties(folder: Path, names: Sequence[str]) -> StudyConfig:
    study = _coordinated(folder)
    for name in names:
        if name not in study.party_names:
            raise BadInput(f"The study has no party {name}. Its parties are {', '.join(study.party_names)}.")
    parties = [party for party in study.parties if party.name not in names]
    return adopt(folder, _checked(dict(study) | {"parties": parties}))


def amend_study(folder: Path, terms: Mapping[str, Any], address: str | None = None) -> StudyConfig:
    study = _coordinated(folder)
    return adopt(folder, _checked({**dict(study), **terms, "coordinator": _moved(study.coordinator, address)}))


def renew_coordinator(folder: Path, address: str | None = None) -> StudyConfig:
    study = StudyConfig.read_toml(folder / STUDY_FILE)
    if not holds_key_of(folder, study.coordinator):
        raise BadInput(f"{folder} is not the coordinator's folder, and has no {CONFIG_FILE}.")
    renewed = {"certificate": next_identity(folder).certify(study.coordinator.name)}
    return adopt(folder, _checked(dict(study) | {"coordinator": _moved(study.coordinator, address) | renewed}))


def _moved(coordinator: Member, address: str | None) -> dict[str, Any]:
    return dict(coordinator) | {"address": address or coordinator.address}


def _coordinated(folder: Path) -> StudyConfig:
    membership = Membership.load(folder)
    membership.check_is_coordinator()
    return membership.study


def _checked(fields: Mapping[str, Any]) -> StudyConfig:
    if len(fields["parties"]) < 2:
        raise BadInput("A study needs at least two parties.")
    study = StudyConfig.parse(fields, "the study")
    first_at: dict[str, str] = {}
    for member in study.members:
        if member.address and (first := first_at.setdefault(member.address.lower(), member.name)) != member.name:
            raise BadInput(f"{first} and {member.name} both have the address {member.address}.")
    return study


def _read_card(path: Path) -> Party:
    try:
        party = Card.read_toml(path).party
    except BadInput as error:
        raise BadInput(f"{error} (expected a party's card, NAME{CARD_SUFFIX}, of version 1)") from None
    party.check_dates()
    return party
