"""simulate, fit and train."""

import dataclasses
import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppsvm.cli import flags
from ppsvm.cli.flags import Args
from ppsvm.cli.output import describe_quality, notify, say, show_progress, show_result
from ppsvm.cli.validation_text import describe_selection
from ppsvm_common.errors import BadInput

if TYPE_CHECKING:
    from ppsvm.api.model import TrainedModel
    from ppsvm_common.tables import Table


def add_commands(commands: "flags.Commands") -> None:
    simulate = flags.add_command(commands, "simulate", run_simulate, "split one table among real daemons, and train")
    flags.add_table(simulate)
    flags.add_split(simulate)
    fit = flags.add_command(commands, "fit", run_fit, "train on one local table, with the same encoding and solvers")
    flags.add_table(fit)
    fit.add_argument("--min-rows", type=int, metavar="N", help="rows that a level needs (default: 10)")
    train = flags.add_command(commands, "train", run_train, "run a study's training job, as its coordinator")
    train.add_argument("folder", type=Path, metavar="DIR", help="the coordinator's folder")
    for parser in simulate, fit, train:
        if parser is not fit:
            flags.add_disclose(parser)
        flags.add_svm(parser)
        flags.add_validation(parser, seed=parser is not simulate)
        flags.add_outputs(parser)


def run_fit(args: Args, tune: bool = False) -> None:
    from ppsvm.api.local_fit import fit_table

    roles, settings = flags.roles_of(args), flags.settings_of(args, tune=tune)
    table, scored = _read_tables(args)
    progress = functools.partial(show_progress, "solving")
    _finish(args, fit_table(table, roles, settings, progress=progress, **flags.policy_of(args)), scored)


def run_simulate(args: Args, tune: bool = False) -> None:
    from ppsvm.api.study import simulate
    from ppsvm.simulation.simulator import OWNERS_POLICY, consent_text, implied_rows_per_weight
    from ppsvm_common.study.description import Policy

    roles, settings = flags.roles_of(args), flags.settings_of(args, tune=tune)
    request = settings.request(args.disclose)
    table, scored = _read_tables(args)
    roles.check_label(table, settings.options)
    policy = {"allow": args.disclose, "min_rows_per_weight": implied_rows_per_weight(table, roles, request)}
    policy |= flags.policy_of(args)
    say(consent_text(Policy.parse(policy | OWNERS_POLICY, "the split flags")))
    with simulate(
        table,
        roles.label,
        split=args.split,
        parties=args.parties,
        id=roles.id_column,
        groups=roles.label_groups,
        seed=args.seed,
        progress=show_progress,
        **settings.columns.model_dump(exclude={"scale"}),
        **policy,
    ) as study:
        notify(study.notices)
        _finish(args, study.run(args.disclose, settings), scored)


def run_train(args: Args, tune: bool = False) -> None:
    from ppsvm.api.remote_scoring import FROM_A_PARTY
    from ppsvm.api.study import Study
    from ppsvm.simulation.split import local_members

    settings = flags.settings_of(args, tune=tune)
    if args.scores and not args.test:
        raise BadInput("--scores needs --test here: the coordinator holds no table of its own.")
    private = args.disclose == "kernel" and settings.options.kernel != "linear"
    if args.test and private and not local_members(args.folder.resolve()):
        raise BadInput(f"--test cannot be used here. {FROM_A_PARTY}")
    _check_outputs(args)
    scored = _read_test(args)
    _finish(args, Study(args.folder, progress=show_progress).run(args.disclose, settings), scored, lasting=True)


def _read_tables(args: Args) -> tuple["Table", "Table | None"]:
    """The table to train on, and the one to score."""
    from ppsvm_common.tables import read_table

    _check_outputs(args)
    table = read_table(args.table, text=[args.id, *args.categorical])
    return table, _read_test(args) or (table if args.scores else None)


def _read_test(args: Args) -> "Table | None":
    from ppsvm_common.tables import read_table

    return read_table(args.test, text=args.categorical) if args.test else None


def _check_outputs(args: Args) -> None:
    flags.check_outputs([args.scores, args.model], [getattr(args, "table", None), args.test])


def _finish(args: Args, trained: "TrainedModel", scored: "Table | None", *, lasting: bool = False) -> None:
    """Write what was asked for, and print the result. `lasting` says that the model's study outlives the command."""
    from ppsvm.api.model import TrainedModel
    from ppsvm_common.study.model_file import model_path

    path = args.model
    result, lines = _describe(trained)
    notify(result["notices"])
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
            predictions.write(args.scores)
        quality, which = predictions.quality(), "test" if args.test else "training"
        result |= {f"{which}_{name}": value for name, value in quality.items()}
        lines.append(f"Scored {scored.rows:,} {which} rows{describe_quality(quality)}")
    show_result(args, result, lines)


def _describe(trained: "TrainedModel") -> tuple[dict[str, Any], list[str]]:
    header = trained.header
    options, summary, origin, run = header.options, header.summary, header.origin, header.run
    assert run is not None  # Only a party's copy lacks it.
    result: dict[str, Any] = {
        "seconds": run.seconds,
        "rows": summary.rows,
        "bytes": sum(cost.bytes for cost in run.costs),
        "rounds": sum(cost.rounds for cost in run.costs),
        "converged": True,  # Otherwise there is no model.
        "id": header.id,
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
    lines = [
        f"Trained {options.type} ({options.kernel} kernel, {options.solver} solver) on {summary.rows:,} rows "
        f"and {summary.encoding.features:,} features in {run.seconds:.2f} s; converged."
    ]
    if origin:
        lines.append(
            f"{len(origin.parties)} parties, --disclose {origin.disclose}: "
            f"{result['bytes'] / 1e6:,.1f} MB in {result['rounds']:,} rounds."
        )
    judged, more_lines = describe_selection(trained)
    return result | judged, lines + more_lines
