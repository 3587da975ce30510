"""One job at a party. Its keys and state exist only in memory, and only while its OpenJob call lasts."""

import asyncio
import contextlib
import time

from ppsvm_common.errors import NotConverged, Refused, Unreachable, Unsupported
from ppsvm_common.net.channel import Channel
from ppsvm_common.net.contexts import PartyContext
from ppsvm_common.net.prg import Prg
from ppsvm_common.study.job import Job, Step, Training
from ppsvm_party.policy.differencing import Release
from ppsvm_party.policy.gate import Gate
from ppsvm_party.protocol.score import ScoringRun
from ppsvm_party.protocol.train import TrainingRun
from ppsvm_party.site import Site


class OpenJob:
    def __init__(self, site: Site, gate: Gate, job: Job, group: Prg, dealt: Prg, public: Prg) -> None:
        self.group_prg, self.dealer_prg = group, dealt
        self.remaining = job.task.steps()
        self.closed = asyncio.Event()
        self.last_heard = time.monotonic()
        self._site, self._gate, self._job = site, gate, job
        task = job.task
        self._run = (
            TrainingRun(site, job.id, task, public, self._before_sums)
            if isinstance(task, Training)
            else ScoringRun(site, task, public)
        )
        self._release: Release | None = None
        self._running: asyncio.Task[None] | None = None

    @property
    def finished(self) -> bool:
        return not self.remaining and self._running is None

    async def hold(self) -> None:
        """Return when the job is closed. However this ends, a step that is still running is stopped."""
        limit = self._site.config.idle_seconds
        try:
            while not self.closed.is_set():
                left = self.last_heard + limit - time.monotonic()
                if left <= 0:
                    raise Refused(
                        f"dropped the job after {limit:g} s without a message. If the coordinator needs longer to "
                        "solve, ask this party's owner to consider a higher idle_seconds."
                    )
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self.closed.wait(), left)
        finally:
            if self._running:
                self._running.cancel()

    async def run_step(self, step: Step, channel: Channel) -> None:
        # A step that fails stays `_running` for good, so none can run twice on the same masks.
        if self._running and self._running.get_name() == step:
            # The coordinator has lost this step's stream, and perhaps the reason with it.
            failed = self._running.done() and not self._running.cancelled() and self._running.exception()
            raise failed or Unreachable("the step was broken off.")
        if self._running or self.remaining[:1] != [step]:
            raise channel.violation(f"step {step} out of order")
        del self.remaining[0]
        self._running = running = asyncio.create_task(self._step(step, channel), name=step)
        try:
            await asyncio.wait([running])
        finally:
            running.cancel()
        if running.cancelled():
            raise Unreachable("it has dropped this job.")
        running.result()
        self._running = None

    def _before_sums(self, filled: dict[str, int]) -> None:
        assert self._release is not None  # Align comes first.
        self._gate.before_sums(self._job, self._release, filled)

    async def _step(self, step: Step, channel: Channel) -> None:
        site, gate, job, task, run = self._site, self._gate, self._job, self._job.task, self._run
        if isinstance(task, Training):
            await asyncio.to_thread(gate.before_training_step, job, step, self._release)
        elif step == task.steps()[1]:
            await asyncio.to_thread(gate.before_scoring, job, task)
        try:
            await run.handlers()[step](
                PartyContext(channel, site.index, len(site.study.parties), self.group_prg, self.dealer_prg)
            )
        except (NotConverged, Unsupported):  # Raised on shares, and only before the weights are opened.
            if self._release and self._release.model:
                gate.after_failed_training(job, self._release)
            raise
        if isinstance(task, Training) and isinstance(run, TrainingRun):
            if step == "Align":
                self._release = await asyncio.to_thread(gate.check, job, task, run.alignment)
            elif step == "Summarize" and self._release:
                self._release = await asyncio.to_thread(gate.check_model, job, task, run.summary, self._release)
