"""What a job in an exact mode asks of the ledger before each thing that it discloses."""

from ppsvm_common.data.encoding import Summary
from ppsvm_common.study.job import Training
from ppsvm_party.alignment import Alignment
from ppsvm_party.policy.inputs import Inputs, digest_input, digest_task
from ppsvm_party.policy.job_text import describe_task, task_options
from ppsvm_party.policy.ledger import Ledger, NeedsApproval, Release, Waiting
from ppsvm_party.site import Site


def approve(ledger: Ledger, waiting: Waiting, by: str) -> None:
    ledger.log.totals()  # A damaged log takes no approval.
    ledger.log.append("approved", sync=True, job=waiting.job, by=by, task=waiting.asked, reasons=waiting.reasons)
    ledger.approve(waiting)


class TrainingGate:
    """A job calls these methods in order. They wait for the disk, so they run off the event loop."""

    _release: Release  # What the job would disclose, as far as that is known yet.

    def __init__(self, site: Site, job: str, task: Training) -> None:
        self._site, self._job, self._task = site, job, task
        self._ledger = Ledger(site.folder)

    def own_digest(self, alignment: Alignment) -> bytes:
        return digest_input(self._site, self._task, alignment, self._ledger.key())

    def check_inputs(self, alignment: Alignment, digests: list[bytes]) -> None:
        """Ask about every party's input. Nothing is recorded yet, for another party may still refuse."""
        inputs = Inputs.of(self._site.study, alignment.rows, digests)
        self._release = Release(
            job=self._job, inputs=inputs, task=digest_task(self._task), evaluates=self._task.goal == "evaluation"
        )
        self._ask(record=False)

    def check_model(self, summary: Summary) -> None:
        """Ask about the model, now that its size is known. A model with support vectors shows no weights."""
        if not self._task.keeps_rows:
            self._release = self._release.model_copy(update={"weights": self._task.most_opened_weights(summary)})
            self._ask(record=False)

    def stand_aside(self) -> None:
        """Record a job of the other parties. Its results, less those of a job of all, are this party's own."""
        inputs = Inputs(
            rows=max(1, self._site.rows), parties={}, terms=self._site.study.among(self._task.parties).result_digests()
        )
        self._release = Release(job=self._job, inputs=inputs, task=digest_task(self._task))
        self._ask(record=True)

    def record(self) -> None:
        """Record all that has been asked about, before any of it leaves."""
        self._ask(record=True)

    def withdraw_model(self) -> None:
        self._ledger.withdraw_model(self._release)

    def _ask(self, *, record: bool) -> None:
        site, task = self._site, self._task
        while reasons := self._ledger.check(self._release, site.config, record=record):
            shown = {"asked": describe_task(task, site), "options": task_options(task, site.among(task.parties))}
            waiting = Waiting(**dict(self._release), **shown, reasons=reasons.for_owner)
            if not site.config.auto_approve:
                self._ledger.leave_waiting(waiting)
                raise NeedsApproval(
                    f"refused job {self._job}; {reasons.public}.",
                    f'Ask its owner to consider "ppsvm party approve DIR --job {self._job}", then run it again.',
                    reasons.for_owner,
                    public=True,
                )
            approve(self._ledger, waiting, by="auto_approve in party.toml")
