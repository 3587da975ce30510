"""One audit, from the user's table to the findings."""

import shutil
from collections.abc import Callable, Sequence

import numpy as np

from ppsvm.audit import baseline_attacks, membership, scoring
from ppsvm.audit.baselines.members import deal
from ppsvm.audit.differencing import attack_by_differencing
from ppsvm.audit.equations import Equations
from ppsvm.audit.findings import REFUSED, Audit, AuditSetup, Scores
from ppsvm.audit.informed import Secrets, encoded
from ppsvm.audit.recording import Recording
from ppsvm.audit.sample import Sample, draw
from ppsvm.audit.traffic import attack_view
from ppsvm.column_roles import ColumnRoles
from ppsvm.simulation.scoring import predict
from ppsvm.simulation.scratch import scratch_folder
from ppsvm.simulation.simulator import simulation
from ppsvm.simulation.split import Split
from ppsvm_common.arrays import Floats
from ppsvm_common.data.columns import ColumnOptions
from ppsvm_common.options import SvmOptions
from ppsvm_common.study.job import Mode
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
    epsilon: float | None = None,
    progress: Callable[[str, float], None] = lambda _stage, _fraction: None,
) -> Audit:
    """Audit a sample of at most `rows` rows. `how` must allow "kernel", and `epsilon` is that of a private job."""
    sample = draw(table, roles, how, options, columns, rows)
    scores: dict[str, Scores] = {}

    def attack_baselines() -> None:
        progress("attacking the published baselines", 0)
        scores["theses/party"] = baseline_attacks.attack_hu(sample, how)
        scores["random-kernel/party"] = baseline_attacks.attack_random_kernel(sample, how)

    # In a linear job the cells themselves travel, under masks, which is the attacker's best case.
    kernels = dict.fromkeys([options.kernel, "linear"])
    trials = [options.model_copy(update={"solver": "surrogate", "kernel": kernel}) for kernel in kernels]
    # Each exact model gives new equations, and a party's default allowance covers four with a feature map.
    gamma = options.resolve_kernel(sample.encoding.features, sample.encoding.variance()).gamma
    more = [each.model_copy(update={"gamma": 2 * gamma}) for each in trials[:-1]]
    with scratch_folder() as temporary:
        stopped = temporary / "study"
        with simulation(sample.members, sample.roles, how, ColumnOptions(), attack_baselines) as study:

            def record(mode: Mode, options: SvmOptions, epsilon: float | None = None) -> Recording:
                request = Request(disclose=mode, options=options, columns=study.owner.columns, dp_epsilon=epsilon)
                return Recording(study.coordinator, request)

            progress("recording real jobs", 0.2)
            on_kernel = record("kernel", options)
            queried = predict(on_kernel.model, sample.candidates, study.coordinator.folder).scores
            jobs = {
                "exact-model": [record("exact-model", each) for each in [*trials, *more]],
                "model": [record("model", each, epsilon) for each in trials],
            }
            shutil.copytree(study.coordinator.folder.parent, stopped)
        progress("training again without one row", 0.5)
        repeats = [on_kernel, *(own[len(trials) - 1] for own in jobs.values())]  # A linear job is the quickest.
        repeated = attack_by_differencing(stopped, sample, repeats)

    progress("attacking the recordings", 0.6)
    secrets = Secrets.of(sample)
    # Without noise, every member knows the same. With it, the cost that the audit states is that of one job.
    results = dict.fromkeys(
        ["exact-model/coordinator", "exact-model/parties"],
        attack_results(jobs["exact-model"], secrets, by_coordinator=True),
    )
    for member in "coordinator", "parties":
        results[f"model/{member}"] = attack_results(jobs["model"][:1], secrets, by_coordinator=member == "coordinator")
    found = {"kernel": attack_kernel_mode(on_kernel, queried, sample, how)}
    found |= {mode: attack_messages(own, sample, how) for mode, own in jobs.items()}
    for (mode, members), differences in zip(found.items(), repeated, strict=True):
        for member, own in members.items():
            scores[f"{mode}/{member}"] = own | results.get(f"{mode}/{member}", {}) | differences
    setup = AuditSetup(
        split=how.partition,
        parties=how.parties,
        kernel=options.kernel,
        table_rows=table.rows,
        rows=len(sample.rows),
        outsiders=len(sample.outsider_rows),
        theses_rows=baseline_attacks.affordable_rows(sample, how),
        features=sample.encoding.features,
        privacy=private.header.guarantee if isinstance(private := jobs["model"][0].result, Model) else None,
    )
    stops = [
        f"The {job.request.options.kernel} job under --disclose {mode} gave no model on these rows: {job.result}"
        for mode, own in jobs.items()
        for job in own
        if not isinstance(job.result, Model)
    ]
    return Audit(setup, scores, [*sample.notices, *stops])


def attack_kernel_mode(job: Recording, queried: Floats, sample: Sample, how: Split) -> dict[str, Scores]:
    """Attack a `kernel` job. `queried` holds the candidates' scores, which any party can get from the study."""
    candidates = np.vstack([sample.rows, sample.outsider_rows])
    from_gram = membership.from_gram(job.factor, candidates, sample.encoding.feature_moments()[0])
    from_scores = membership.from_scores(job.model, queried, encoded(job.model.header, sample.candidates)[1])
    members = [scoring.members_recovered(each, sample.members.rows) for each in (from_gram + from_scores, from_scores)]
    return {
        "coordinator": _attack([job.factor, *job.coordinator_view()], sample, how) | {"membership": members[0]},
        "parties": _attack(job.parties_view(), sample, how) | {"membership": members[1]},
    }


def attack_messages(jobs: Sequence[Recording], sample: Sample, how: Split) -> dict[str, Scores]:
    return {
        "coordinator": _attack([stream for job in jobs for stream in job.coordinator_view()], sample, how),
        "parties": _attack([stream for job in jobs for stream in job.parties_view()], sample, how),
    }


def attack_results(jobs: Sequence[Recording], secrets: Secrets, *, by_coordinator: bool) -> Scores:
    """Attack together what these jobs released, which are all under `model` or all under `exact-model`."""
    jobs = [job for job in jobs if isinstance(job.result, Model)]
    if not jobs:
        return dict.fromkeys(["labels", "rare-column", "whole-row", "membership"], REFUSED)
    model, members = jobs[0].model, secrets.sample.members.rows
    candidates, classes = encoded(model.header, secrets.sample.candidates)
    equations = Equations.joined([job.equations(candidates, by_coordinator=by_coordinator) for job in jobs])
    evidence = membership.from_equations(equations, candidates, classes, members)
    evidence += membership.from_scores(model, model.predictor.scores(candidates), classes)
    return secrets.attack(equations, model.header) | {"membership": scoring.members_recovered(evidence, members)}


def _attack(view: list[Floats], sample: Sample, how: Split) -> Scores:
    blocks = [block.values for block in deal(sample.rows, sample.encoding, how)]
    return attack_view(view, sample.rows, blocks, how.parties)
