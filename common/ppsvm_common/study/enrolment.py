"""How separate organisations make a study. Only public files travel: a card from each party, and study.toml back.

Nothing here deletes or overwrites a key or a study: what is replaced moves to the member's `earlier/`.
"""

import base64
import datetime
import re
from pathlib import Path
from typing import Literal

from ppsvm_common.data.labels import REST
from ppsvm_common.dictionary.lines import dictionary_lines
from ppsvm_common.errors import BadInput
from ppsvm_common.files import atomic_write, read_file
from ppsvm_common.schema import Schema
from ppsvm_common.study.config import CONFIG_FILE, STUDY_FILE, Member, Party, StudyConfig
from ppsvm_common.study.identity import KEY_FILE, Identity
from ppsvm_common.text import quoted

# A renewed key waits here, and the old one keeps serving, until a study pins the new one.
NEXT_KEY_FILE = "next-key.pem"
EARLIER = "earlier"
CARD_SUFFIX = ".card.toml"
# 160 bits. A forger who carries the files could look for any two studies with one fingerprint, in 2^80 tries.
_FINGERPRINT_BYTES = 20


class Card(Schema):
    """All that a party tells the coordinator to be enrolled. It is public."""

    version: Literal[1]
    party: Party


def short_fingerprint(study: StudyConfig) -> str:
    return spoken(study.fingerprint())


def spoken(fingerprint: str) -> str:
    """Spell a study's fingerprint so that people can read it out to each other."""
    letters = base64.b32encode(bytes.fromhex(fingerprint)[:_FINGERPRINT_BYTES]).decode()
    return "-".join(re.findall("....", letters))


def adopt(folder: Path, study: StudyConfig) -> StudyConfig:
    """Make this the member's study, and the key that it pins the member's key. A crash is mended by a rerun."""
    path, waiting = folder / STUDY_FILE, folder / NEXT_KEY_FILE
    keep_copy(path)
    study.write_toml(path)
    if waiting.exists():
        identity = Identity.load(waiting)
        if any(identity.owns(member.certificate) for member in study.members):
            keep_copy(folder / KEY_FILE)
            identity.save(folder / KEY_FILE)
            waiting.unlink()
    return study


def keep_copy(path: Path) -> None:
    if path.exists():
        stamp = f"{datetime.datetime.now(datetime.UTC):%Y%m%dT%H%M%S.%fZ}"
        with atomic_write(path.parent / EARLIER / f"{stamp}-{path.name}", private=True) as file:
            file.write(read_file(path))


def next_identity(folder: Path) -> Identity:
    """Return the member's renewed key. One that already waits is kept, since its card may have been sent."""
    if not (folder / NEXT_KEY_FILE).exists():
        Identity.generate().save(folder / NEXT_KEY_FILE)
    return Identity.load(folder / NEXT_KEY_FILE)


def holds_key_of(folder: Path, member: Member) -> bool:
    paths = [folder / KEY_FILE, *folder.glob(NEXT_KEY_FILE)]
    return any(Identity.load(path).owns(member.certificate) for path in paths)


def is_party_folder(folder: Path) -> bool:
    return (folder / CONFIG_FILE).exists()


def check_unused(folder: Path) -> None:
    for name in (KEY_FILE, CONFIG_FILE, STUDY_FILE):
        if (folder / name).exists():
            raise BadInput(f"{folder} already holds a member's {name}, which is left alone.", "Choose another folder.")


_PARTITIONS = {
    "horizontal": "the parties have different rows, with the same columns",
    "vertical": "the parties have different columns, of rows that are matched by id",
    "arbitrary": "the parties have blocks of rows and columns, matched by id",
}


def terms_text(study: StudyConfig) -> list[str]:
    lines = [
        f"Study {quoted(study.name, 200)}",
        f"  {study.partition}: {_PARTITIONS[study.partition]}",
        f"  id column {quoted(study.id_column)}, label column {quoted(study.label) if study.label else 'none'}",
    ]
    for name, labels in study.label_groups.items():
        lines.append(f"  class {quoted(name)}: {', '.join(map(quoted, labels))}")
    if study.label_groups:
        lines.append(f"  class {quoted(REST)}: every other label")
    if study.dictionary:
        lines.append("  its dictionary:")
        lines += [f"    {line}" for line in dictionary_lines(study.dictionary)]
    coordinator, host = study.coordinator, f"hosted by {study.hosted_by}" if study.hosted_by else "holds no data"
    places = [f"({host})" + (f" at {coordinator.address}" if coordinator.address else "")]
    places += [party.whereabouts for party in study.parties]
    return lines + [
        f"  {member.name} {place}, certificate until {member.expires:%Y-%m-%d}"
        for member, place in zip(study.members, places, strict=True)
    ]
