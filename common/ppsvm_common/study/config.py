"""study.toml: who the members are and how the table is split. Every member holds the same one."""

import datetime
import hashlib
import json
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from ppsvm_common.data.columns import Column, job_dictionary
from ppsvm_common.data.labels import LabelGroups, group_of_label, grouped, positive_last
from ppsvm_common.dictionary.entries import NO_DICTIONARY, Condition, Dictionary
from ppsvm_common.errors import BadInput, Refused
from ppsvm_common.limits import MAX_PARTIES
from ppsvm_common.schema import Schema
from ppsvm_common.spelling import column_key
from ppsvm_common.study.identity import KEY_FILE, Identity, check_pin, parse_certificate
from ppsvm_common.text import quoted

STUDY_FILE = "study.toml"
CONFIG_FILE = "party.toml"  # Only in a party's folder.
DEFAULT_ID = "id"
COORDINATOR = "coordinator"  # The name that a new study gives it.

Partition = Literal["horizontal", "vertical", "arbitrary"]
_LABELLED = Condition.model_construct(present=True)


def check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,47}", name):
        raise BadInput(f"{quoted(name)} is not a member's name: use up to 48 of A-Z, a-z, 0-9 and _.-")
    return name


def check_address(address: str) -> str:
    found = re.fullmatch(r"(?:\[[0-9A-Fa-f:.]+\]|[A-Za-z0-9_.-]+):([0-9]{1,5})", address)
    if not (found and 0 < int(found[1]) < 2**16):
        raise BadInput(f"{quoted(address)} is not HOST:PORT with a port from 1 to 65535")
    return address


Name = Annotated[str, AfterValidator(check_name)]
Address = Annotated[str, AfterValidator(check_address)]


class Member(Schema):
    name: Name
    certificate: Annotated[str, AfterValidator(check_pin)]
    address: Address | None = None  # Where it is dialled. A party with none dials the coordinator's.

    @property
    def expires(self) -> datetime.datetime:
        return parse_certificate(self.certificate).not_valid_after_utc

    def check_dates(self, now: datetime.datetime | None = None) -> None:
        """TLS reports a certificate that is out of date as a closed socket, so look before connecting."""
        now = now or datetime.datetime.now(datetime.UTC)
        if now > self.expires:
            cause = f"its certificate expired on {self.expires:%Y-%m-%d}."
            raise BadInput(cause, 'It should run "ppsvm study renew".', member=self.name, public=True)
        if now < (start := parse_certificate(self.certificate).not_valid_before_utc):
            cause = f"its certificate is not valid before {start:%Y-%m-%d}."
            raise BadInput(cause, "Check the clocks.", member=self.name, public=True)


class Party(Member):
    """A member that holds rows."""

    @property
    def whereabouts(self) -> str:
        return f"at {self.address}" if self.address else "dials out"


class StudyConfig(Schema):
    version: Literal[1] = 1
    name: str = Field(min_length=1, max_length=200)
    partition: Partition
    id_column: str = DEFAULT_ID
    label: str | None = None
    label_groups: LabelGroups = Field(default_factory=dict)
    hosted_by: Name | None = None  # The party whose organisation also runs the coordinator.
    coordinator: Member
    parties: tuple[Party, ...] = Field(min_length=2, max_length=MAX_PARTIES)
    dictionary: Dictionary | None = None

    @model_validator(mode="after")
    def _check_members_differ(self) -> Self:
        members = self.members
        if len({member.name.casefold() for member in members}) < len(members):
            raise ValueError("two members have the same name")
        keys = [parse_certificate(member.certificate).public_key() for member in members]
        if any(key in keys[:at] for at, key in enumerate(keys)):
            raise ValueError("two members have the same key; the coordinator in particular is never a party")
        return self

    @model_validator(mode="after")
    def _check_ways(self) -> Self:
        if (outbound := [party.name for party in self.parties if not party.address]) and not self.coordinator.address:
            raise ValueError(f"{outbound[0]} dials out, so the coordinator needs an --address")
        if self.hosted_by not in (None, *self.party_names):
            raise ValueError(f"its host, {self.hosted_by}, is not one of its parties")
        if self.hosted_by and self.partition != "horizontal":
            raise ValueError(
                f"only a horizontal study can be hosted by a party: in this {self.partition} one the coordinator deals "
                "the masks, and with a party's keys it would see every cell"
            )
        return self

    @model_validator(mode="after")
    def _check_label(self) -> Self:
        if self.label is not None and column_key(self.label) == column_key(self.id_column):
            raise ValueError("the label column is also the id column")
        if self.label is None and self.label_groups:
            raise ValueError("label groups need a label column")
        group_of_label(self.label_groups)
        return self

    @model_validator(mode="after")
    def _check_dictionary(self) -> Self:
        dictionary = self.declared
        if column_key(dictionary.label or self.label or "") != column_key(self.label or ""):
            raise ValueError("the dictionary has another label than the study")
        if column_key(dictionary.id or self.id_column) != column_key(self.id_column):
            raise ValueError("the dictionary has another id column than the study")
        if owned := [name for name in dictionary.columns if name.partition(":")[0] in self.party_names and ":" in name]:
            raise ValueError(f"the dictionary names {quoted(owned[0])}, but its entries hold for every party")
        # Rows without a label are left out of a matched table anyway.
        others = [
            name
            for name, condition in dictionary.cohort.items()
            if (column_key(name), condition) != (column_key(self.label or ""), _LABELLED)
        ]
        if others and self.partition != "horizontal":
            raise ValueError(
                f"a {self.partition} study takes no cohort, since the other parties would learn which rows met the "
                f"condition on {quoted(others[0])}"
            )
        positive_last(self.known_classes, dictionary.positive)
        return self

    @property
    def declared(self) -> Dictionary:
        return self.dictionary or NO_DICTIONARY

    def model_dictionary(self, columns: Iterable[Column]) -> Dictionary:
        """The dictionary that a model of these columns stores. It follows from the terms and the job alone."""
        return job_dictionary(self.declared, columns).model_copy(update={"id": self.id_column})

    @property
    def positive(self) -> str | None:
        return self.declared.positive_of(None if self.label_groups else self.label)

    @property
    def has_cohort(self) -> bool:
        """Whether each party leaves out some of its own rows."""
        return bool(self.declared.cohort) and self.partition == "horizontal"

    @property
    def party_dictionary(self) -> Dictionary:
        """A party's cohort also leaves out rows without a label, since to refuse one would tell who is in it."""
        cohort = {column_key(name): each for name, each in self.declared.cohort.items()} if self.has_cohort else {}
        if cohort and self.label:
            own = cohort.get(column_key(self.label), _LABELLED)
            cohort[column_key(self.label)] = own.model_copy(update={"present": True})
        return self.declared.model_copy(update={"cohort": cohort})

    @property
    def known_classes(self) -> tuple[str, ...]:
        """Every class that a row can have, or none if the dictionary does not say."""
        listed = self.declared.classes_of(self.label)
        return tuple(dict.fromkeys(grouped(listed, self.label_groups)))

    @property
    def members(self) -> list[Member]:
        return [self.coordinator, *self.parties]

    @property
    def party_names(self) -> tuple[str, ...]:
        return tuple(party.name for party in self.parties)

    def among(self, names: Collection[str] | None) -> Self:
        """The study as a job sees it that only these parties take part in. None stands for all."""
        if names is None:
            return self
        if unknown := [name for name in names if name not in self.party_names]:
            remedy = f"The parties are: {', '.join(self.party_names)}."
            raise BadInput(f"The study has no party {quoted(unknown[0])}.", remedy, public=True)
        return self.model_copy(update={"parties": tuple(party for party in self.parties if party.name in names)})

    def digests(self) -> dict[str, str]:
        """Digest each thing that the members must agree on. Addresses may differ between copies."""
        terms: dict[str, object] = {
            "name": self.name,
            "partition": self.partition,
            "id column": self.id_column,
            "label column": self.label,
            "label groups": self.label_groups,
            "members": [member.name for member in self.members],
            "certificates": [member.certificate for member in self.members],
        }
        if self.dictionary:  # A study without one keeps its fingerprint.
            terms["dictionary"] = self.dictionary.model_dump(mode="json")
        if self.hosted_by:
            terms["host"] = self.hosted_by
        return {term: _digest(value) for term, value in terms.items()}

    def result_digests(self) -> dict[str, str]:
        """Digest only the terms that shape a job's result."""
        return {term: digest for term, digest in self.digests().items() if term not in ("name", "certificates", "host")}

    def differences(self, digests: dict[str, str]) -> list[str]:
        """List the terms on which another copy differs from this one."""
        own = self.digests()
        return [term for term in dict.fromkeys([*own, "dictionary", "host"]) if digests.get(term) != own.get(term)]

    def check_neutral(self, work: str, remedy: str) -> None:
        """Refuse work whose masks rest on the parties' common key, if the coordinator's own organisation has it."""
        if self.hosted_by:
            cause = f"{work} needs a neutral coordinator, and this study's is hosted by {self.hosted_by}."
            raise Refused(cause, remedy, public=True)

    def check_mode(self, mode: str) -> None:
        if mode != "model":
            self.check_neutral(f"--disclose {mode}", "Use --disclose model.")

    def check_dates(self) -> None:
        for member in self.members:
            member.check_dates()

    def fingerprint(self) -> str:
        return _digest(self.digests())


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Membership:
    """A member's folder, opened: its key and its copy of the study."""

    folder: Path
    study: StudyConfig
    identity: Identity
    me: Member

    @classmethod
    def load(cls, folder: Path) -> Self:
        if (folder / CONFIG_FILE).exists() and not (folder / STUDY_FILE).exists():
            raise BadInput(f"{folder} has joined no study yet.", 'Run "ppsvm study join".')
        study = StudyConfig.read_toml(folder / STUDY_FILE)
        identity = Identity.load(folder / KEY_FILE)
        me = next((member for member in study.members if identity.owns(member.certificate)), None)
        if me is None:
            raise BadInput(f"{folder / STUDY_FILE} pins no certificate for the key in {folder}.")
        return cls(folder, study, identity, me)

    def check_is_coordinator(self) -> None:
        if self.me != self.study.coordinator:
            remedy = "" if (self.folder / CONFIG_FILE).exists() else f"Its {CONFIG_FILE} is missing."
            raise BadInput(f"{self.folder} is {self.me.name}'s folder, not the coordinator's.", remedy)
