"""The commands that train: simulate, fit, train, and tune, which is one of those over a grid of C and gamma."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

from ppsvm.api.local_fit import fit_table
from ppsvm.api.model import TrainedModel
from ppsvm.api.study import Study, simulate
from ppsvm.cli import records
from ppsvm.cli.privacy_text import describe_balances, describe_privacy, show_forecast, state_cost
from ppsvm.cli.reading_text import describe_reading
from ppsvm.cli.records import POLICY_FLAGS
from ppsvm.cli.validation_text import describe_selection
from ppsvm.column_roles import ColumnRoles
from ppsvm.simulation.scoring import local_members
from ppsvm.simulation.simulator import OWNERS_POLICY, granted_text, implied_rows_per_weight
from ppsvm_common.cli.flags import Args, check_outputs, file_options, given
from ppsvm_common.cli.output import describe_figures, notify, say, show_progress, show_result
from ppsvm_common.errors import BadInput
from ppsvm_common.steps import SOLVE
from ppsvm_common.study.config import Membership
from ppsvm_common.study.job import keeps_rows
from ppsvm_common.study.model_file import model_path
from ppsvm_common.study.policy import Policy
from ppsvm_common.tables import Table, read_table
from ppsvm_party.client.remote_scoring import FROM_A_PARTY


def run_fit(args: Args, tune: bool = False) -> None:
    roles, settings = records.roles_of(args), records.settings_of(args, tune=tune)
    table, scored = _read_tables(args, roles)
    progress = functools.partial(show_progress, SOLVE)
    _finish(args, fit_table(table, roles, settings, progress=progress, **given(args, ["min_rows"])), scored)


def run_simulate(args: Args, tune: bool = False) -> None:
    roles, settings = records.roles_of(args), records.settings_of(args, tune=tune)
    request = settings.request(args.disclose)
    table, scored = _read_tables(args, roles)
    policy = {"allow": args.disclose, "min_rows_per_weight": implied_rows_per_weight(request)}
    policy |= given(args, POLICY_FLAGS)
    say(granted_text(Policy.parse(policy | OWNERS_POLICY, "the split flags")))
    how = {"split": args.split, "id": roles.id_column, "groups": roles.label_groups, "dictionary": roles.dictionary}
    how |= given(args, ["parties", "seed"])
    columns = settings.columns.model_dump(exclude={"scale"})
    how |= records.SHOWN | {"first_job": request}
    with simulate(table, roles.label, **how, **columns, **policy) as study:
        notify(study.notices)
        if args.dry_run:
            show_forecast(args, study.forecast("train", args.disclose, settings))
        else:
            _finish(args, study.run(args.disclose, settings, state_cost), scored)


def run_train(args: Args, tune: bool = False) -> None:
    settings = records.settings_of(args, tune=tune)
    if args.scores and not args.test:
        raise BadInput("--scores needs --test here: the coordinator holds no table of its own.")
    if args.test and keeps_rows(args.disclose, settings.options) and not local_members(args.folder.resolve()):
        raise BadInput("--test cannot be used here.", FROM_A_PARTY)
    check_outputs([args.scores, args.model], [args.test])
    scored = _read_test(args, ())
    study = records.study_in(args.folder)
    if scored and args.with_id:
        scored.column(Membership.load(args.folder).study.id_column)  # Refuses before any budget is spent.
    if args.dry_run:
        show_forecast(args, study.forecast("train", args.disclose, settings))
        return
    trained = study.run(args.disclose, settings, state_cost)
    try:
        _finish(args, trained, scored, study)
    except BadInput as error:
        path = model_path(args.folder, trained.header.id)
        kept = f"The model was published all the same, as {path}, so do not train again."
        raise dataclasses.replace(error, remedy=f"{error.remedy} {kept}".strip()) from None


def run_tune(args: Args) -> None:
    args.folder = args.table = args.source
    if args.source.is_dir():
        unused = ["label", "group", "dictionary", "split", *POLICY_FLAGS]
        records.refuse(args, unused, "is for a table. A study's own files settle it.")
    elif args.split and args.parties:
        if len(args.parties) > 1 or not args.parties[0].isdecimal():
            raise BadInput("With --split, --parties is how many there are.")
        args.parties = int(args.parties[0])
    elif not args.split:
        unused = ["disclose", "dp_epsilon", "parties", "min_rows_per_weight", "dry_run"]
        records.refuse(args, unused, "needs --split, or a coordinator's folder.")
        run_fit(args, tune=True)
        return
    args.disclose = args.disclose or "model"
    (run_simulate if args.split else run_train)(args, tune=True)


def _read_tables(args: Args, roles: ColumnRoles) -> tuple[Table, Table | None]:
    """Read the table to train on, and the one to score."""
    check_outputs([args.scores, args.model], [args.table, args.test, args.dictionary])
    table = records.table_of(args, roles)
    scored = _read_test(args, () if table.headless else table.names) or (table if args.scores else None)
    if scored and args.with_id:
        scored.column(roles.id_column)  # Refuses before any training.
    return table, scored


def _read_test(args: Args, known: Sequence[str]) -> Table | None:
    return read_table(args.test, file_options(args), known=[*known, *args.categorical]) if args.test else None


def _finish(args: Args, trained: TrainedModel, scored: Table | None, lasting: Study | None = None) -> None:
    """Write what was asked for, and print the result. `lasting` is the model's study, if it outlives the command."""
    path = args.model
    result, lines = _describe(trained)
    left, budget_lines = describe_balances(lasting.balances if lasting else {})
    result, lines = result | left, lines + budget_lines
    notices = [*result["notices"], *trained.warnings]
    if args.json or notices != lines[:1]:  # A weakness heads the result too, and need not stand twice in a row.
        notify(notices)
    if path:
        (trained if lasting else TrainedModel(trained.model)).save(path)
    elif trained.home and lasting:
        path = model_path(trained.home, trained.header.id)
    if path:
        result["model"] = str(path)
        lines.append(f"Model: {path}")
    if scored:
        predictions = trained.predictions(scored)
        notify(predictions.notices())
        if args.scores:
            predictions.write(args.scores, predictions.id_column if args.with_id else None)
        quality, which = predictions.quality(), "test" if args.test else "training"
        result |= {f"{which}_{name}": value for name, value in quality.items()}
        lines.append(f"Scored {scored.rows:,} {which} rows{describe_figures(quality)}")
    show_result(args, result, lines)


def _describe(trained: TrainedModel) -> tuple[dict[str, Any], list[str]]:
    header = trained.header
    options, summary, origin, run = header.options, header.summary, header.origin, trained.run
    result: dict[str, Any] = {
        "seconds": run.seconds,
        "rows": summary.rows,
        "bytes": sum(cost.bytes for cost in run.costs),
        "rounds": sum(cost.rounds for cost in run.costs),
        "converged": True,  # The solver came to its end. Otherwise there is no model.
        "id": header.id,
        "name": header.name,
        "weakness": header.weakness,
        "features": summary.encoding.features,
        "classes": dict(zip(summary.classes, summary.class_counts, strict=True)),
        "disclose": origin and origin.disclose,
        "solver": options.solver,
        "type": options.type,
        "C": options.C,
        "kernel": header.kernel.model_dump(),
        "iterations": run.iterations,
        "steps": [dataclasses.asdict(cost) for cost in run.costs],
        "notices": run.notices,
    }
    method, ending = ("noisy gradient descent", "") if header.privacy else (f"{options.solver} solver", "; converged")
    lines = [
        *filter(None, [header.weakness]),
        f"Trained {options.type} ({options.kernel} kernel, {method}) on {summary.rows:,} rows "
        f"and {summary.encoding.features:,} features in {run.seconds:.2f} s{ending}.",
    ]
    if origin:
        lines.append(
            f"{len(origin.parties)} parties, --disclose {origin.disclose}: "
            f"{result['bytes'] / 1e6:,.1f} MB in {result['rounds']:,} rounds."
        )
    spent, privacy_lines = describe_privacy(header)
    judged, validation_lines = describe_selection(trained)
    read, reading_lines = describe_reading(header)
    return result | spent | judged | read, lines + privacy_lines + validation_lines + reading_lines
