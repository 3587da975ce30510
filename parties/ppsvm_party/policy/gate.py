"""The gate before each step that lets something out: the ledger is asked, and the log is told."""

import hmac

from ppsvm_common.data.encoding import Summary
from ppsvm_common.data.statistics import Statistics
from ppsvm_common.study.job import Job, Scoring, Step, Training
from ppsvm_common.text import quoted
from ppsvm_party.policy.audit_log import AuditLog
from ppsvm_party.policy.cell_sets import sketch_columns
from ppsvm_party.policy.differencing import Counts, Entry, PublicModel, Release, kernel_terms
from ppsvm_party.policy.ledger import Ledger, NeedsApproval, Waiting
from ppsvm_party.policy.row_sets import RowSet, digest_rows
from ppsvm_party.protocol.align import Alignment
from ppsvm_party.site import Site

_DISCLOSES: dict[Step, str] = {
    "Align": "row counts, and pseudonyms of ids where rows are matched by id, to the coordinator",
    "Summarize": "pooled counts, levels, means and deviations, to every member",
    "LocalGram": "the Gram matrix, to the coordinator",
    "DiscloseLabels": "the labels and any weights and folds, to the coordinator",
    "TrainSealed": "the classifier and any validation scores, to every member",
}


def describe_task(job: Job, site: Site) -> str:
    task = job.task
    if isinstance(task, Scoring):
        client = site.study.party_names[task.client] if task.client < len(site.study.parties) else "nobody"
        return f"score {task.query.rows:,} rows for {client} with model {task.query.model}"
    verb = "train" if task.selection is None else "tune" if task.selection.tunes else "validate and train"
    costs = ", ".join(f"{cost:g}" for cost in (task.selection and task.selection.C) or [task.options.C])
    weight = f" --weight {quoted(task.weight)}" if task.weight else ""
    return (
        f"{verb} {task.options.type} ({task.options.kernel} kernel, C = {costs}) on {len(task.columns):,} columns "
        f"with --disclose {task.disclose} --scale {task.scale}{weight}"
    )


def own_columns(task: Training, site: Site) -> list[str]:
    """Those that the job reads here."""
    headers = {header for own in site.tables for header in own.headers}
    return [quoted(column.header) for column in task.columns if column.held_in(site.index, headers)]


def approve(ledger: Ledger, log: AuditLog, waiting: Waiting, by: str) -> None:
    log.append("approved", sync=True, job=waiting.job, by=by, task=waiting.asked, reasons=waiting.reasons)
    ledger.approve(waiting)


class Gate:
    """Its methods wait for the disk, so they run off the event loop."""

    def __init__(self, site: Site, log: AuditLog) -> None:
        self.ledger = Ledger(site.folder)
        self._site, self._log = site, log
        self._key = self.ledger.key()
        self._digests = [digest_rows(own, self._key) for own in site.tables]

    def check(self, job: Job, task: Training, alignment: Alignment) -> Release:
        """Runs as Align ends. Nothing is recorded yet, for another party may still refuse."""
        site = self._site
        release = Release(
            rows=RowSet.of(alignment, site.tables, self._digests, self._key, site.study.partition != "horizontal"),
            columns=sketch_columns(alignment, site.study.label, self._key),
            kernel=kernel_terms(task, site.study) if task.disclose == "kernel" else None,
        )
        if task.options.classifies and not task.keeps_rows:
            release = release.with_counts(self._own_classes(alignment))
        self._ask(job, release, record=False)
        return release

    def before_sums(self, job: Job, release: Release, filled: dict[str, int]) -> None:
        """Runs within Summarize, once each numeric column's pooled cells are counted."""
        counts = Counts(of="pooled cells of a column", by_name=filled, parties=self._site.study.party_names)
        self._ask(job, Release(rows=release.rows, counts=(counts,)), record=True)

    def check_model(self, job: Job, task: Training, summary: Summary, release: Release) -> Release:
        """Runs as Summarize ends, when the model's size is known. A model with support vectors shows no weights."""
        if not task.keeps_rows:
            study, classes = self._site.study, dict(zip(summary.classes, summary.class_counts, strict=True))
            release = release.model_copy(update={"model": PublicModel.of(task, study, summary)})
            release = release.with_counts(
                Counts(of="pooled rows of a class", by_name=classes, parties=study.party_names)
            )
            self._ask(job, release, record=False)
        return release

    def before_training_step(self, job: Job, step: Step, release: Release | None) -> None:
        if step in ("Summarize", "LocalGram", "TrainSealed"):
            assert release is not None  # Align comes first.
            if step == "Summarize":  # A job that fails there has shown no kernel or model, and does not count as if.
                release = Release(rows=release.rows, columns=release.columns)
            self._ask(job, release, record=True)
        if step in _DISCLOSES:
            rows = {"own_rows": release.rows.own, "pooled_rows": release.rows.pooled} if release else {}
            self._log.append("disclosing", sync=False, job=job.id, step=step, what=_DISCLOSES[step], **rows)

    def after_failed_training(self, job: Job, release: Release) -> None:
        self.ledger.withdraw_model(Entry(job=job.id, release=release))

    def before_scoring(self, job: Job, task: Scoring) -> None:
        """Runs once the rows are found, so a request that fails before that uses none of `max_queries`."""
        self.ledger.record_queries(task.query, self._site.config.max_queries)
        what = f"the scores of {task.query.rows:,} rows"
        if task.private:
            what += "; and the Gram matrix with those rows in it, the labels and the coefficients, to the coordinator"
        self._log.append("disclosing", job=job.id, what=what)

    def _own_classes(self, alignment: Alignment) -> Counts:
        """Under keyed names, since a label may turn out to be too rare to name."""
        study, stats = self._site.study, Statistics()
        for placed in alignment.tables:
            placed.count_classes(study, stats)
        by_name = {
            hmac.new(self._key, name.encode(), "sha256").hexdigest()[:16]: rows for name, rows in stats.classes.items()
        }
        return Counts(of="own rows of a class", by_name=dict(sorted(by_name.items())))

    def _ask(self, job: Job, release: Release, *, record: bool) -> None:
        entry, asked, config = Entry(job=job.id, release=release), describe_task(job, self._site), self._site.config
        try:
            (self.ledger.record if record else self.ledger.check)(entry, config, asked)
        except NeedsApproval as refusal:
            if not config.auto_approve:
                raise
            waiting = Waiting(job=job.id, release=release, asked=asked, reasons=refusal.reasons)
            approve(self.ledger, self._log, waiting, by="auto_approve in party.toml")
