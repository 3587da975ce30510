"""The release ledger: what this party has let out, so that no two releases can be subtracted to show a few rows.

Each part of a release is one small file, written once and named by its content, so repeating a job writes nothing.
"""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import NonNegativeInt

from ppsvm_common.errors import BadInput, Refused
from ppsvm_common.files import atomic_write, locked, read_file
from ppsvm_common.net.prg import KEY_BYTES
from ppsvm_common.schema import Schema
from ppsvm_common.study.description import Policy
from ppsvm_common.study.job import Query
from ppsvm_party.policy.differencing import Entry, Release, conflicts_of
from ppsvm_party.policy.digests import digest, digested_text

_Record = TypeVar("_Record", bound=Schema)


class Waiting(Entry):
    """The last release that was refused."""

    asked: str
    reasons: tuple[str, ...]


class Scored(Schema):
    version: Literal[1] = 1
    rows: NonNegativeInt = 0


@dataclass(eq=False)
class NeedsApproval(Refused):
    reasons: tuple[str, ...] = ()  # With figures that stay at the party.


@dataclass(frozen=True)
class Ledger:
    party_folder: Path

    @property
    def folder(self) -> Path:
        return self.party_folder / "ledger"

    def key(self) -> bytes:
        """Return the key of the row digests, which is made on first use."""
        path = self.folder / "key"
        with locked(self.folder):
            if not path.exists() and not any(self._entries()):
                with atomic_write(path, private=True) as file:
                    file.write(secrets.token_bytes(KEY_BYTES))
            return self._read_key()

    def verify(self) -> None:
        """Raise if any of the ledger's files is damaged. Nothing is written."""
        if list(self._entries()):
            self._read_key()
        for path in self.folder.glob("scored-*.json"):
            _read(Scored, path)
        self.waiting()

    def check(self, entry: Entry, policy: Policy, asked: str, *, record: bool) -> None:
        """Refuse a release that needs the owner's approval, and leave it waiting. `record` writes one that passes.

        Both happen under one lock, since another job may be running.
        """
        with locked(self.folder):
            parts = self._new_parts(entry.release)
            if parts and (conflicts := conflicts_of(parts, list(self._entries()), policy)):
                reasons = tuple(conflicts.values())
                waiting = Waiting(job=entry.job, release=entry.release, asked=asked, reasons=reasons)
                _write(waiting, self.folder / "waiting.json")
                cause = f"refused job {entry.job}; {', and '.join(conflicts)}."
                remedy = f'Ask its owner to consider "ppsvm party approve DIR --job {entry.job}", then train again.'
                raise NeedsApproval(cause, remedy, reasons, public=True)
            if record:
                self._add(entry)

    def withdraw_model(self, entry: Entry) -> None:
        """Take back a model that this job entered, and of which no weight was opened."""
        path = self._path(Release(rows=entry.release.rows, model=entry.release.model))
        with locked(self.folder):
            if path.exists() and _read(Entry, path).job == entry.job:
                path.unlink()

    def waiting(self) -> Waiting | None:
        path = self.folder / "waiting.json"
        return _read(Waiting, path) if path.exists() else None

    def approve(self, waiting: Waiting) -> None:
        """Enter exactly this release. A job that asks for it then passes as a repeat."""
        with locked(self.folder):
            self._add(waiting)
            if self.waiting() == waiting:
                (self.folder / "waiting.json").unlink()

    def check_queries(self, query: Query, max_queries: int) -> int:
        """Refuse rows past the model's allowance. Returns how many it has scored so far."""
        path = self._scored_path(query)
        scored = _read(Scored, path).rows if path.exists() else 0
        if scored + query.rows > max_queries:
            raise Refused(
                f"refused to score {query.rows:,} rows; this model has used {scored:,} of its max_queries = "
                f"{max_queries:,}.",
                "Ask its owner to consider a higher max_queries in party.toml.",
                public=True,
            )
        return scored

    def record_queries(self, query: Query, max_queries: int) -> None:
        with locked(self.folder):
            _write(Scored(rows=self.check_queries(query, max_queries) + query.rows), self._scored_path(query))

    def _read_key(self) -> bytes:
        path = self.folder / "key"
        if not path.exists() or len(key := read_file(path)) != KEY_BYTES:
            cause = f"{path} is missing or damaged, so the ledger cannot be used."
            raise BadInput(cause, "Restore it from a backup.", public="its ledger's key is missing or damaged.")
        return key

    def _add(self, entry: Entry) -> None:
        for part in self._new_parts(entry.release):
            _write(Entry(job=entry.job, release=part), self._path(part))

    def _new_parts(self, release: Release) -> list[Release]:
        return [part for part in release.parts() if not self._path(part).exists()]

    def _entries(self) -> Iterator[Entry]:
        return (_read(Entry, path) for path in sorted(self.folder.glob("release-*.json")))

    def _path(self, release: Release) -> Path:
        return self.folder / f"release-{digest(digested_text(release))}.json"

    def _scored_path(self, query: Query) -> Path:
        return self.folder / f"scored-{query.model}.json"


def _read(schema: type[_Record], path: Path) -> _Record:
    try:
        return schema.parse(read_file(path), path.name)
    except BadInput:
        fault = "is damaged, unreadable or from a later release, so no new job can be checked against it."
        raise Refused(f"{path} {fault} Restore it.", public=f"its ledger's {path.name} {fault}") from None


def _write(record: Schema, path: Path) -> None:
    with atomic_write(path, private=True) as file:
        file.write(record.model_dump_json().encode())
