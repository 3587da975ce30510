"""One audit, from the user's table to the findings."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from ppsvm.api.predictions import predict
from ppsvm.audit import baseline_attacks, baselines, membership, scoring
from ppsvm.audit.differencing import attack_by_differencing
from ppsvm.audit.findings import REFUSED, Audit, Score, Scores, Setting
from ppsvm.audit.recording import Recording
from ppsvm.audit.sample import MAX_AUDIT_PARTIES, MAX_AUDIT_ROWS, Sample, draw
from ppsvm.audit.traffic import attack_view
from ppsvm.column_roles import ColumnRoles
from ppsvm.simulation.simulator import simulation
from ppsvm.simulation.split import Split
from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.data.columns import ColumnOptions
from ppsvm_common.data.labels import targets_of
from ppsvm_common.errors import BadInput
from ppsvm_common.options import SvmOptions
from ppsvm_common.study.model_file import Model
from ppsvm_common.tables import Table
from ppsvm_coordinator.plan import Request


def audit(
    table: Table,
    roles: ColumnRoles,
    how: Split,
    options: SvmOptions,
    columns: ColumnOptions,
    rows: int,
    progress: Callable[[str, float], None] = lambda _stage, _fraction: None,
) -> Audit:
    """`how` must allow "kernel". `rows` is the most to train on."""
    if how.parties > MAX_AUDIT_PARTIES or rows > MAX_AUDIT_ROWS:
        raise BadInput(f"an audit takes at most --parties {MAX_AUDIT_PARTIES} and --rows {MAX_AUDIT_ROWS}.")
    sample = draw(table, roles, how, options, columns, rows)
    scores: dict[str, Scores] = {}

    def attack_printed() -> None:
        progress("Theses", 0)
        scores["theses/party"] = baseline_attacks.attack_theses(sample, how)
        scores["random-kernel/party"] = baseline_attacks.attack_random_kernel(sample, how)

    with tempfile.TemporaryDirectory(prefix="ppsvm-") as temporary:
        stopped = Path(temporary) / "study"
        with simulation(sample.members, roles, how, sample.columns, attack_printed) as study:
            progress("Real jobs", 0.3)
            exact = Recording(study.coordinator, Request(disclose="kernel", options=options, columns=study.columns))
            # A party gets these scores by asking the study.
            asked = predict(exact.model, sample.candidates, study.coordinator.folder).scores
            # In a linear job the cells themselves travel, under masks: the attacker's best case.
            on_shares = options.model_copy(update={"solver": "surrogate"})
            both = {options.kernel: on_shares, "linear": on_shares.model_copy(update={"kernel": "linear"})}
            sealed = [
                Recording(study.coordinator, Request(options=each, columns=study.columns)) for each in both.values()
            ]
            shutil.copytree(study.coordinator.folder.parent, stopped)
        progress("Differencing", 0.6)
        again = attack_by_differencing(stopped, sample, exact, [exact.request, sealed[-1].request])

    progress("Attacks", 0.8)
    for mode, found, differenced in zip(
        ("kernel", "model"),
        (attack_kernel_mode(exact, asked, sample, how), attack_model_mode(sealed, sample, how)),
        again,
        strict=True,
    ):
        scores |= {f"{mode}/{member}": own | differenced for member, own in found.items()}
    setting = Setting(
        split=how.partition,
        parties=how.parties,
        kernel=options.kernel,
        table_rows=table.rows,
        rows=len(sample.rows),
        outsiders=len(sample.outsider_rows),
        theses_rows=baseline_attacks.affordable_rows(sample, how),
        features=sample.encoding.features,
    )
    stops = [
        f"The {job.request.options.kernel} job under --disclose model gave no model on these rows: {job.result}"
        for job in sealed
        if not isinstance(job.result, Model)
    ]
    return Audit(setting, scores, [*sample.notices, *stops])


def attack_kernel_mode(job: Recording, asked: Floats, sample: Sample, how: Split) -> dict[str, Scores]:
    """`asked` holds the study's scores of the candidates."""
    factor = job.factor()
    candidates = np.vstack([sample.rows, sample.outsider_rows])
    from_gram = membership.from_gram(factor, candidates, sample.encoding.feature_moments()[0])
    from_scores = membership.from_scores(job.model, asked, _classes(job.model, sample))
    return {
        "coordinator": _attack([factor, *job.coordinator_view()], sample, how)
        | {"membership": _members(from_gram + from_scores, sample)},
        "parties": _attack(job.parties_view(), sample, how) | {"membership": _members(from_scores, sample)},
    }


def attack_model_mode(jobs: Sequence[Recording], sample: Sample, how: Split) -> dict[str, Scores]:
    """The traffic of all the jobs, and the first one's model, which every member gets."""
    model, from_model = jobs[0].result, REFUSED
    if isinstance(model, Model):
        candidates, classes = model.header.summary.encoding.encode(sample.candidates), _classes(model, sample)
        whitening = next(reversed(jobs[0].sent("public/whitening")), None)
        evidence = membership.from_weights(model, whitening, candidates, classes)
        from_model = _members(
            evidence + membership.from_scores(model, model.predictor.scores(candidates), classes), sample
        )
    views = {
        "coordinator": [stream for job in jobs for stream in job.coordinator_view()],
        "parties": [stream for job in jobs for stream in job.parties_view()],
    }
    return {member: _attack(view, sample, how) | {"membership": from_model} for member, view in views.items()}


def _attack(view: list[Floats], sample: Sample, how: Split) -> Scores:
    blocks = [block.values for block in baselines.deal(sample.rows, sample.encoding, how)]
    return attack_view(view, sample.rows, blocks, how.parties)


def _classes(model: Model, sample: Sample) -> Indices:
    header = model.header
    targets = targets_of(sample.candidates, header.label, header.label_groups, header.options, header.summary.classes)
    return targets.astype(np.int64)


def _members(evidence: list[Floats], sample: Sample) -> Score:
    return scoring.members_recovered(evidence, np.arange(sample.candidates.rows) < sample.members.rows)
