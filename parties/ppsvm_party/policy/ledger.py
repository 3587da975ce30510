"""The ledger of exact results. Two of them on different inputs can be subtracted to show the rows that differ.

So once any party's input has changed, a job waits for the owner. The ledger also counts the weights that were
published and the rows that were scored. It keeps only the latest inputs, so it has nothing about a row that was erased.
"""

import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from pydantic import Field, NonNegativeInt

from ppsvm_common.errors import BadInput, Refused
from ppsvm_common.files import atomic_write, locked, read_file
from ppsvm_common.net.prg import KEY_BYTES
from ppsvm_common.schema import Schema
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.study.job import Id, Query
from ppsvm_common.study.policy import Policy
from ppsvm_party.policy.audit_log import AuditLog, Event
from ppsvm_party.policy.budget import LEDGER_FOLDER
from ppsvm_party.policy.inputs import Inputs

_Record = TypeVar("_Record", bound=Schema)


class Release(Schema):
    """What one job would let out."""

    job: Id
    inputs: Inputs
    task: str  # A digest.
    weights: NonNegativeInt = 0  # The most that each of its classifiers can have.
    evaluates: bool = False


class Waiting(Release):
    """The last release that was refused."""

    version: Literal[2] = 2
    asked: str
    options: dict[str, Any]
    reasons: tuple[str, ...]


class Released(Schema):
    """All that exact jobs have let out."""

    version: Literal[2] = 2
    inputs: Inputs | None = None  # None if what they were is not known.
    earlier_weights: NonNegativeInt = 0  # Of the models of earlier inputs, whose rows may well still be in use.
    # Of the present inputs, by the task's digest.
    models: dict[str, tuple[Id, NonNegativeInt]] = Field(default_factory=dict)  # The first job, and its weights.
    approved: tuple[str, ...] = ()
    migrated: bool = False  # Some of it was let out under version 1, when no job had noise.

    @property
    def weights(self) -> int:
        return self.earlier_weights + sum(weights for _, weights in self.models.values())

    def moved_to(self, inputs: Inputs) -> "Released":
        if inputs == self.inputs:
            return self
        return Released(inputs=inputs, earlier_weights=self.weights, migrated=self.migrated)


class Scored(Schema):
    version: Literal[1] = 1
    rows: NonNegativeInt = 0


class Reasons(NamedTuple):
    public: str
    for_owner: tuple[str, ...]


_EVALUATION = Reasons(
    "it gives exact counts of a model's scores only with its owner's approval",
    (
        "The analyst chose this model, and gets exact counts of its scores and the labels at each site, whatever "
        "min_rows says. A model that picks out one row shows that row's label.",
    ),
)


@dataclass(eq=False)
class NeedsApproval(Refused):
    reasons: tuple[str, ...] = ()  # With figures that stay at the party.


@dataclass(frozen=True)
class Ledger:
    party_folder: Path

    @property
    def folder(self) -> Path:
        return self.party_folder / LEDGER_FOLDER

    def key(self) -> bytes:
        """Return the key of this party's digests. Under a new one its input looks changed, so a loss is safe."""
        with locked(self.folder):
            if not self._key_path.exists():
                with atomic_write(self._key_path, private=True) as file:
                    file.write(secrets.token_bytes(KEY_BYTES))
            return self._read_key()

    def verify(self) -> None:
        """Raise if any of the ledger's files is damaged. Nothing is written."""
        if self._key_path.exists():
            self._read_key()
        for path in self.folder.glob("scored-*.json"):
            _read(Scored, path)
        self.released()
        self.waiting()

    def released(self) -> Released | None:
        path = self.folder / "exact.json"
        return _read(Released, path) if path.exists() else None

    def store(self, released: Released) -> None:
        """The caller holds the folder's lock."""
        _write(released, self.folder / "exact.json")

    def check(self, release: Release, policy: Policy, *, record: bool) -> Reasons | None:
        """Return why a release needs the owner's approval, if it does. `record` writes one that does not.

        Both happen under one lock, since another job may be running.
        """
        with locked(self.folder):
            stored = self.released()
            if stored is None and any(exact_jobs(AuditLog(self.party_folder).read().events)):
                stored = Released()  # The file was lost.
            if stored and (reasons := _changed_inputs(release, stored, policy) or _too_many(release, stored, policy)):
                return reasons._replace(for_owner=reasons.for_owner + _EVALUATION.for_owner * release.evaluates)
            if release.evaluates and not (stored and release.task in stored.approved):
                return _EVALUATION
            after = stored or Released(inputs=release.inputs)
            if release.weights and release.task not in after.models:
                models = after.models | {release.task: (release.job, release.weights)}
                after = after.model_copy(update={"models": models})
            if record and after != stored:
                self.store(after)
        return None

    def withdraw_model(self, release: Release) -> None:
        """Take back a model that this job entered, and of which no weight was opened."""
        with locked(self.folder):
            if (stored := self.released()) and stored.models.get(release.task) == (release.job, release.weights):
                models = {task: model for task, model in stored.models.items() if task != release.task}
                self.store(stored.model_copy(update={"models": models}))

    def waiting(self) -> Waiting | None:
        return _read(Waiting, self._waiting_path) if self._waiting_path.exists() else None

    def leave_waiting(self, waiting: Waiting) -> None:
        with locked(self.folder):
            _write(waiting, self._waiting_path)

    def approve(self, waiting: Waiting) -> None:
        """Accept this job's inputs, and let this one job pass whatever its weights."""
        with locked(self.folder):
            moved = (self.released() or Released()).moved_to(waiting.inputs)
            self.store(moved.model_copy(update={"approved": (*moved.approved, waiting.task)}))
            if (left := self.waiting()) and (left.inputs, left.task) == (waiting.inputs, waiting.task):
                self._waiting_path.unlink()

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

    @property
    def _key_path(self) -> Path:
        return self.folder / "input.key"

    @property
    def _waiting_path(self) -> Path:
        return self.folder / "refused.json"

    def _read_key(self) -> bytes:
        if len(key := read_file(self._key_path)) != KEY_BYTES:
            remedy = "Restore it, or delete it: every owner then approves the next exact job."
            raise BadInput(f"{self._key_path} is damaged.", remedy, public="its ledger's key is damaged.")
        return key

    def _scored_path(self, query: Query) -> Path:
        return self.folder / f"scored-{query.model}.json"


def exact_jobs(events: Iterable[Event]) -> Iterator[Event]:
    """Yield the log's line for the first exact figure of each job that let any out."""
    return (event for event in events if event.get("tag") in (Disclosure.FILLED_CELLS, Disclosure.EVALUATION))


def _changed_inputs(release: Release, stored: Released, policy: Policy) -> Reasons | None:
    if stored.inputs == release.inputs:
        return None
    if stored.inputs is None:
        public = "it has released exact results before, and cannot tell whether the inputs are still the same"
        change = "Exact results were released before, on inputs of which this ledger has no digest."
    else:
        public = "an input to the study has changed since its last exact result"
        change = f"Changed since the last exact result: {'; '.join(release.inputs.changes_since(stored.inputs))}."
    for_owner = [
        change,
        "Whoever subtracts two exact results can read the rows that differ, and your cells of a row that a partner "
        "changed. Approval accepts these inputs for later exact jobs too.",
    ]
    if stored.weights and (limit := policy.min_rows_per_total_weight):
        for_owner.append(
            f"Earlier models have up to {stored.weights:,} of the {int(release.inputs.rows / limit):,} weights that "
            f"min_rows_per_total_weight = {limit:g} allows. Approval lets this job's model go past that."
        )
    return Reasons(public, tuple(for_owner))


def _too_many(release: Release, stored: Released, policy: Policy) -> Reasons | None:
    """Each weight is one equation in the rows, whichever model it is in. One model alone is for `check_weights`."""
    spent, limit = stored.weights, policy.min_rows_per_total_weight
    is_new = release.weights and release.task not in (*stored.models, *stored.approved)
    if not is_new or not spent or (spent + release.weights) * limit <= release.inputs.rows:
        return None
    public = f"all models of these rows would have more weights than min_rows_per_total_weight = {limit:g} allows"
    for_owner = (
        f"Earlier models have up to {spent:,} weights for each classifier, and this one adds up to "
        f"{release.weights:,}. With about as many weights as rows, whoever holds the models can tell who was in the "
        "table."
    )
    return Reasons(public, (for_owner,))


def _read(schema: type[_Record], path: Path) -> _Record:
    try:
        return schema.parse(read_file(path), path.name)
    except BadInput:
        fault = "is damaged, unreadable or from a later release, so no new job can be checked against it."
        raise Refused(f"{path} {fault} Restore it.", public=f"its ledger's {path.name} {fault}") from None


def _write(record: Schema, path: Path) -> None:
    with atomic_write(path, private=True) as file:
        file.write(record.model_dump_json().encode())
