"""The ledger of exact results. Two of them on different inputs can be subtracted to show the rows that differ.

So once any party's input has changed, a job waits for the owner. The ledger also counts the weights that were
published and the rows that were scored. It keeps only the latest inputs, so it has nothing about a row that was erased.

Each count goes to its file and then to the log, before anything leaves. If the two differ, the higher one stands.
"""

import contextlib
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from pydantic import Field, NonNegativeInt

from ppsvm_common.errors import BadInput, Refused
from ppsvm_common.files import atomic_write, locked, read_file
from ppsvm_common.net.prg import KEY_BYTES
from ppsvm_common.schema import Schema
from ppsvm_common.study.job import Id, Query
from ppsvm_common.study.policy import Policy
from ppsvm_party.policy.audit_log import AuditLog
from ppsvm_party.policy.inputs import Inputs
from ppsvm_party.store.ledger_files import LEDGER_FOLDER, whole_record, write_record
from ppsvm_party.store.log_chain import Totals, highest

_Record = TypeVar("_Record", bound=Schema)
# Totals in the log. It gets no digest of an input, which would outlive an erased row and confirm a guess of it.
REVISION, WEIGHTS, MIGRATED, EXACT, SCORED = "ledger_revision", "weights", "migrated", "any_exact_result", "scored "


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
    revision: NonNegativeInt = 0  # Counts the writes, so that an older copy shows.
    inputs: Inputs | None = None  # None if what they were is not known.
    earlier_weights: NonNegativeInt = 0  # Of the models of earlier inputs, whose rows may well still be in use.
    # Of the present inputs, by the task's digest.
    models: dict[str, tuple[Id, NonNegativeInt]] = Field(default_factory=dict)  # The first job, and its weights.
    approved: tuple[str, ...] = ()
    migrated: bool = False  # Some of it was let out under version 1, when no job had noise.

    @property
    def weights(self) -> int:
        return self.earlier_weights + sum(weights for _, weights in self.models.values())

    @property
    def totals(self) -> Totals:
        return {REVISION: self.revision, WEIGHTS: self.weights, MIGRATED: int(self.migrated)}

    def moved_to(self, inputs: Inputs) -> "Released":
        if inputs == self.inputs:
            return self
        return Released(revision=self.revision, inputs=inputs, earlier_weights=self.weights, migrated=self.migrated)


class Scored(Schema):
    """One file for all models, so that a model which was never used cannot be taken for a count that was lost."""

    version: Literal[1] = 1
    rows: dict[str, NonNegativeInt] = Field(default_factory=dict)  # By model.

    @classmethod
    def of(cls, totals: Totals) -> "Scored":
        return cls(rows={name.removeprefix(SCORED): int(totals[name]) for name in totals if name.startswith(SCORED)})

    @property
    def totals(self) -> Totals:
        return {SCORED + model: rows for model, rows in self.rows.items()}

    def check(self, query: Query, max_queries: int) -> int:
        """Refuse rows past the model's allowance. Returns how many it has scored so far."""
        scored = self.rows.get(query.model, 0)
        if scored + query.rows > max_queries:
            raise Refused(
                f"refused to score {query.rows:,} rows; this model has used {scored:,} of its max_queries = "
                f"{max_queries:,}.",
                "Ask its owner to consider a higher max_queries in party.toml.",
                public=True,
            )
        return scored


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


class Ledger:
    def __init__(self, party_folder: Path) -> None:
        self.log, self.folder = AuditLog(party_folder), party_folder / LEDGER_FOLDER
        self.key_path, self.exact_path = self.folder / "input.key", self.folder / "exact.json"
        self.scored_path, self._waiting_path = self.folder / "scored.json", self.folder / "refused.json"

    def key(self) -> bytes:
        """Return the key of this party's digests. Under a new one its input looks changed, so a loss is safe."""
        with locked(self.folder):
            if not self.key_path.exists():
                with atomic_write(self.key_path, private=True) as file:
                    file.write(secrets.token_bytes(KEY_BYTES))
            return self._read_key()

    def verify(self) -> None:
        """Raise if any of the ledger's files is damaged. Nothing is written."""
        if self.key_path.exists():
            self._read_key()
        _read(Scored, self.scored_path)
        self.released()
        self.waiting()

    def totals(self) -> Totals:
        """Return the counts in those of its files that are whole."""
        records = whole_record(Released, self.exact_path), whole_record(Scored, self.scored_path)
        return {name: count for record in records if record for name, count in record.totals.items()}

    def restore(self) -> None:
        """Write again each file that is missing or behind the log. The caller holds the folder's lock."""
        for path, read in (self.exact_path, self.released), (self.scored_path, self.scored):
            with contextlib.suppress(Refused):  # A file that cannot be read may be a later release's, so it stays.
                if (record := read()) and record != _read(type(record), path):
                    if record.totals:
                        self.log.append("restored", file=f"{LEDGER_FOLDER}/{path.name}")
                    write_record(record, path)

    def scored(self) -> Scored:
        return Scored.of(highest(self.log.totals(), (_read(Scored, self.scored_path) or Scored()).totals))

    def released(self) -> Released | None:
        """If the file is lost or old, the log still has the weights. It has no inputs, so the next job waits."""
        logged, stored = self.log.totals(), _read(Released, self.exact_path)
        if logged.get(REVISION, 0) <= (stored.revision if stored else 0):
            return stored
        weights = max(int(logged.get(WEIGHTS, 0)), stored.weights if stored else 0)
        return Released(revision=int(logged[REVISION]), earlier_weights=weights, migrated=MIGRATED in logged)

    def store(self, released: Released) -> Released:
        """The caller holds the folder's lock. The log catches up with the next job that is recorded."""
        write_record(stored := released.model_copy(update={"revision": released.revision + 1}), self.exact_path)
        return stored

    def check(self, release: Release, policy: Policy, *, record: bool) -> Reasons | None:
        """Return why a release needs the owner's approval, if it does. `record` writes one that does not.

        Both happen under one lock, since another job may be running.
        """
        with locked(self.folder):
            stored = self.released()
            if stored and (reasons := _changed_inputs(release, stored, policy) or _too_many(release, stored, policy)):
                return reasons._replace(for_owner=reasons.for_owner + _EVALUATION.for_owner * release.evaluates)
            if release.evaluates and not (stored and release.task in stored.approved):
                return _EVALUATION
            after = stored or Released(inputs=release.inputs)
            if release.weights and release.task not in after.models:
                models = after.models | {release.task: (release.job, release.weights)}
                after = after.model_copy(update={"models": models})
            if record:
                after = after if after == stored else self.store(after)
                self.log.count({**after.totals, EXACT: int(bool(release.inputs.parties))})
        return None

    def withdraw_model(self, release: Release) -> None:
        """Take back a model that this job entered, and of which no weight was opened."""
        with locked(self.folder):
            if (stored := self.released()) and stored.models.get(release.task) == (release.job, release.weights):
                models = {task: model for task, model in stored.models.items() if task != release.task}
                self.store(stored.model_copy(update={"models": models}))

    def waiting(self) -> Waiting | None:
        return _read(Waiting, self._waiting_path)

    def leave_waiting(self, waiting: Waiting) -> None:
        with locked(self.folder):
            write_record(waiting, self._waiting_path)

    def approve(self, waiting: Waiting) -> None:
        """Accept this job's inputs, and let this one job pass whatever its weights."""
        with locked(self.folder):
            moved = (self.released() or Released()).moved_to(waiting.inputs)
            self.store(moved.model_copy(update={"approved": (*moved.approved, waiting.task)}))
            if (left := self.waiting()) and (left.inputs, left.task) == (waiting.inputs, waiting.task):
                self._waiting_path.unlink()

    def check_queries(self, query: Query, max_queries: int) -> int:
        return self.scored().check(query, max_queries)

    def record_queries(self, query: Query, max_queries: int) -> None:
        with locked(self.folder):
            scored = self.scored()
            rows = scored.check(query, max_queries) + query.rows
            write_record(Scored(rows=scored.rows | {query.model: rows}), self.scored_path)
            self.log.count({SCORED + query.model: rows})

    def _read_key(self) -> bytes:
        if len(key := read_file(self.key_path)) != KEY_BYTES:
            remedy = "Restore it, or delete it: every owner then approves the next exact job."
            raise BadInput(f"{self.key_path} is damaged.", remedy, public="its ledger's key is damaged.")
        return key


def _changed_inputs(release: Release, stored: Released, policy: Policy) -> Reasons | None:
    if stored.inputs == release.inputs:
        return None
    if stored.inputs is None:
        public = "it may have released exact results before, and cannot tell whether the inputs are still the same"
        change = "This ledger was lost, put back or upgraded, so it has no digest of the inputs of earlier results."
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


def _read(schema: type[_Record], path: Path) -> _Record | None:
    if (record := whole_record(schema, path)) or not path.exists():
        return record
    fault = "is damaged, unreadable or from a later release, so no new job can be checked against it."
    remedy = "Restore it, or delete it: the log has its counts."
    raise Refused(f"{path} {fault} {remedy}", public=f"its ledger's {path.name} {fault}")
