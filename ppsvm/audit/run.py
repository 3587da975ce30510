"""One audit, from the user's table to the findings."""

import shutil
from collections.abc import Callable, Sequence

import numpy as np

from ppsvm.audit import baseline_attacks, membership, scoring
from ppsvm.audit.baselines.members import deal
from ppsvm.audit.differencing import attack_by_differencing
from ppsvm.audit.findings import REFUSED, Audit, AuditSetup, Scores
from ppsvm.audit.recording import Recording
from ppsvm.audit.sample import Sample, draw
from ppsvm.audit.traffic import attack_view
from ppsvm.column_roles import ColumnRoles
from ppsvm.simulation.scoring import predict
from ppsvm.simulation.scratch import scratch_folder
from ppsvm.simulation.simulator import simulation
from ppsvm.simulation.split import Split
from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.data.columns import ColumnOptions
from ppsvm_common.data.labels import targets_of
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
    """Audit a sample of at most `rows` rows. `how` must allow "kernel"."""
    sample = draw(table, roles, how, options, columns, rows)
    scores: dict[str, Scores] = {}

    def attack_baselines() -> None:
        progress("attacking the published baselines", 0)
        scores["theses/party"] = baseline_attacks.attack_hu(sample, how)
        scores["random-kernel/party"] = baseline_attacks.attack_random_kernel(sample, how)

    # In a linear job the cells themselves travel, under masks, which is the attacker's best case.
    kernels = dict.fromkeys([options.kernel, "linear"])
    trials = [options.model_copy(update={"solver": "surrogate", "kernel": kernel}) for kernel in kernels]
    with scratch_folder() as temporary:
        stopped = temporary / "study"
        with simulation(sample.members, roles, how, sample.columns, attack_baselines) as study:
            progress("recording real jobs", 0.3)
            exact = Recording(study.coordinator, Request(disclose="kernel", options=options, columns=study.columns))
            queried = predict(exact.model, sample.candidates, study.coordinator.folder).scores
            on_shares = [Recording(study.coordinator, Request(options=each, columns=study.columns)) for each in trials]
            shutil.copytree(study.coordinator.folder.parent, stopped)
        progress("training again without one row", 0.6)
        for_kernel, for_model = attack_by_differencing(stopped, sample, exact, [exact.request, on_shares[-1].request])

    progress("attacking the recordings", 0.8)
    for member, found in attack_kernel_mode(exact, queried, sample, how).items():
        scores[f"kernel/{member}"] = found | for_kernel
    for member, found in attack_model_mode(on_shares, sample, how).items():
        scores[f"model/{member}"] = found | for_model
    setup = AuditSetup(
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
        for job in on_shares
        if not isinstance(job.result, Model)
    ]
    return Audit(setup, scores, [*sample.notices, *stops])


def attack_kernel_mode(job: Recording, queried: Floats, sample: Sample, how: Split) -> dict[str, Scores]:
    """Attack a `kernel` job. `queried` holds the candidates' scores, which any party can get from the study."""
    candidates = np.vstack([sample.rows, sample.outsider_rows])
    from_gram = membership.from_gram(job.factor, candidates, sample.encoding.feature_moments()[0])
    from_scores = membership.from_scores(job.model, queried, _classes(job.model, sample))
    return {
        "coordinator": _attack([job.factor, *job.coordinator_view()], from_gram + from_scores, sample, how),
        "parties": _attack(job.parties_view(), from_scores, sample, how),
    }


def attack_model_mode(jobs: Sequence[Recording], sample: Sample, how: Split) -> dict[str, Scores]:
    """Attack the traffic of all these jobs on shares, and the first one's model, which every member gets."""
    model, evidence = jobs[0].result, []
    if isinstance(model, Model):
        candidates, classes = model.header.summary.encoding.encode(sample.candidates), _classes(model, sample)
        whitening = next(reversed(jobs[0].sent("public/whitening")), None)
        evidence = membership.from_weights(model, whitening, candidates, classes)
        evidence += membership.from_scores(model, model.predictor.scores(candidates), classes)
    return {
        "coordinator": _attack([stream for job in jobs for stream in job.coordinator_view()], evidence, sample, how),
        "parties": _attack([stream for job in jobs for stream in job.parties_view()], evidence, sample, how),
    }


def _attack(view: list[Floats], evidence: list[Floats], sample: Sample, how: Split) -> Scores:
    """Score a member's view, and its evidence of membership. There is no evidence if no model was trained."""
    blocks = [block.values for block in deal(sample.rows, sample.encoding, how)]
    members = scoring.members_recovered(evidence, sample.members.rows) if evidence else REFUSED
    return attack_view(view, sample.rows, blocks, how.parties) | {"membership": members}


def _classes(model: Model, sample: Sample) -> Indices:
    header = model.header
    targets = targets_of(sample.candidates, header.label, header.label_groups, header.options, header.summary.classes)
    return targets.astype(np.int64)
