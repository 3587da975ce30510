"""What a training job asks of the ledger before each thing that it discloses."""

import hmac

from ppsvm_common.arrays import Ring
from ppsvm_common.data.encoding import Summary
from ppsvm_common.data.statistics import Statistics
from ppsvm_common.study.job import Training
from ppsvm_party.alignment import Alignment
from ppsvm_party.policy.audit_log import AuditLog
from ppsvm_party.policy.cell_sets import sketch_columns
from ppsvm_party.policy.consent import describe_task
from ppsvm_party.policy.differencing import Counts, Entry, PublicModel, Release, kernel_digests
from ppsvm_party.policy.ledger import Ledger, NeedsApproval, Waiting
from ppsvm_party.policy.row_sets import RowSet
from ppsvm_party.site import Site


def approve(ledger: Ledger, log: AuditLog, waiting: Waiting, by: str) -> None:
    log.append("approved", sync=True, job=waiting.job, by=by, task=waiting.asked, reasons=waiting.reasons)
    ledger.approve(waiting)


class TrainingGate:
    """A job calls these methods in order. They wait for the disk, so they run off the event loop."""

    _release: Release  # What the job would disclose, as far as that is known yet.

    def __init__(self, site: Site, key: bytes, digests: list[Ring], job: str, task: Training) -> None:
        self._site, self._key, self._digests, self._job, self._task = site, key, digests, job, task
        self._ledger = Ledger(site.folder)

    def check_rows(self, alignment: Alignment) -> RowSet:
        """Ask about the matched rows. Nothing is recorded yet, for another party may still refuse."""
        site, task = self._site, self._task
        self._release = Release(
            rows=RowSet.of(alignment, site.tables, self._digests, self._key, site.study.partition != "horizontal"),
            columns=sketch_columns(alignment, site.study.label, self._key),
            kernel=kernel_digests(task, site.study) if task.disclose == "kernel" else None,
        )
        if task.options.classifies and not task.keeps_rows:
            self._release = self._release.with_counts(self._own_classes(alignment))
        self._ask(self._release, record=False)
        return self._release.rows

    def record_rows(self) -> None:
        """Record only the rows and cells, since a job that fails while pooling has shown no kernel and no model."""
        self._ask(Release(rows=self._release.rows, columns=self._release.columns), record=True)

    def record_filled_cells(self, filled: dict[str, int]) -> None:
        counts = Counts(of="pooled cells of a column", by_name=filled, parties=self._site.study.party_names)
        self._ask(Release(rows=self._release.rows, counts=(counts,)), record=True)

    def check_model(self, summary: Summary) -> None:
        """Ask about the model, now that its size is known. A model with support vectors shows no weights."""
        if not self._task.keeps_rows:
            study, classes = self._site.study, dict(zip(summary.classes, summary.class_counts, strict=True))
            counts = Counts(of="pooled rows of a class", by_name=classes, parties=study.party_names)
            model = PublicModel.of(self._task, study, summary)
            self._release = self._release.model_copy(update={"model": model}).with_counts(counts)
            self._ask(self._release, record=False)

    def record_result(self) -> None:
        """Record the kernel or the model, before any work on it."""
        self._ask(self._release, record=True)

    def withdraw_model(self) -> None:
        self._ledger.withdraw_model(Entry(job=self._job, release=self._release))

    def _own_classes(self, alignment: Alignment) -> Counts:
        """Count this party's classes under keyed names, since a label may turn out to be too rare to name."""
        study, stats = self._site.study, Statistics()
        for placed in alignment.tables:
            placed.count_classes(study, stats)
        by_name = {hmac.digest(self._key, name.encode(), "sha256")[:8].hex(): n for name, n in stats.classes.items()}
        return Counts(of="own rows of a class", by_name=dict(sorted(by_name.items())))

    def _ask(self, release: Release, *, record: bool) -> None:
        site, asked = self._site, describe_task(self._task, self._site)
        try:
            self._ledger.check(Entry(job=self._job, release=release), site.config, asked, record=record)
        except NeedsApproval as refusal:
            if not site.config.auto_approve:
                raise
            waiting = Waiting(job=self._job, release=release, asked=asked, reasons=refusal.reasons)
            approve(self._ledger, AuditLog(site.folder), waiting, by="auto_approve in party.toml")
