"""The flags that describe a table, a split or a training job, and the records that they stand for."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

from ppsvm.api.options import Options, Settings
from ppsvm.column_roles import ColumnRoles
from ppsvm.simulation.split import Split
from ppsvm_common.cli.flags import Args, Parser, add_column_lists, add_field, comma_list, given
from ppsvm_common.data.columns import ColumnOptions
from ppsvm_common.data.labels import LabelGroups
from ppsvm_common.errors import BadInput
from ppsvm_common.options import SvmOptions
from ppsvm_common.study.config import Partition
from ppsvm_common.study.description import Policy
from ppsvm_common.svm.selection import DEFAULT_FOLDS, Metric, Selection

POLICY_FLAGS = ("min_rows", "min_rows_per_weight")


def add_table(parser: Parser) -> None:
    parser.add_argument("table", type=Path, metavar="TABLE", help="CSV, TSV, Parquet, xlsx, ARFF or LIBSVM format")
    add_roles(parser)


def add_roles(parser: Parser) -> None:
    parser.add_argument("--label", metavar="COL", help="the column to predict (one-class needs none)")
    default = ColumnRoles.model_fields["id_column"].default
    parser.add_argument("--id", default=default, metavar="COL", help=f"never a feature (default: {default})")
    text = 'make these labels one class; labels in no group form the class "rest" (repeatable)'
    parser.add_argument("--group", action="append", default=[], metavar="[NAME=]LABEL,...", help=text)


def add_partition(parser: Parser, required: bool = True) -> None:
    text = "by rows, by columns, or by blocks of both"
    parser.add_argument("--split", required=required, choices=get_args(Partition), help=text)


def add_split(parser: Parser, required: bool = True) -> None:
    add_partition(parser, required)
    group = parser.add_argument_group("the parties of a split")
    add_field(group, Split, "parties", "how many", metavar="N")
    add_field(group, Split, "seed", "which rows go to which party or fold; it never reaches a mask")
    add_field(group, Policy, "min_rows", "every party's min_rows", metavar="N")
    add_field(group, Policy, "min_rows_per_weight", "likewise; 0 is no limit", metavar="N")


def add_training(parser: Parser, *, seed: bool, grid: bool = False) -> None:
    """With `grid`, --C and --gamma take lists. `seed` is False for a command that has --seed among its split flags."""
    svm = parser.add_argument_group("the SVM")
    text = "surrogate, the L2-loss SVM, is the one under --disclose model; decomposition solves LIBSVM's problems"
    add_field(svm, SvmOptions, "solver", text)
    add_field(svm, SvmOptions, "type", "the formulation")
    add_field(svm, SvmOptions, "kernel", "the kernel function")
    if grid:
        tried = Selection.default_grid(SvmOptions())
        costs, factors = (",".join(f"{value:g}" for value in values) for values in (tried.C, tried.gamma_factors))
        default = f"with neither list, C is {costs} (linear: a tenth) and gamma is {factors} times scale"
        svm.add_argument("--C", type=_each(_cost), metavar="C,...", help="the costs of an error to try")
        svm.add_argument("--gamma", type=_each(_gamma), metavar="G,...", help=f"likewise; {default}")
    else:
        add_field(svm, SvmOptions, "C", "the cost of an error", type=_cost)
        add_field(svm, SvmOptions, "gamma", "a number, scale or auto", type=_gamma)
    add_field(svm, SvmOptions, "degree", "of the polynomial kernel")
    add_field(svm, SvmOptions, "coef0", "of the polynomial and sigmoid kernels")
    add_field(svm, SvmOptions, "nu", "of nu-svc, one-class and nu-svr")
    add_field(svm, SvmOptions, "epsilon", "of epsilon-svr")
    add_field(svm, SvmOptions, "tol", "the stopping tolerance")
    add_field(svm, SvmOptions, "class_weight", "multipliers of C", type=_class_weight, metavar="balanced|CLASS=W,...")
    add_field(svm, SvmOptions, "working_set", "decomposition's selection rule", choices=None, metavar="RULE")
    add_field(svm, SvmOptions, "surrogate_route", "how the surrogate is solved")

    columns = parser.add_argument_group("columns")
    add_field(columns, ColumnOptions, "scale", "whether numeric columns are standardised")
    add_column_lists(columns)
    add_field(columns, ColumnOptions, "weight", "a column of sample weights, held with the label", metavar="COL")

    group = parser.add_argument_group("validation")
    text = f"cross-validate on K folds (default: {DEFAULT_FOLDS})" if grid else "cross-validate on K folds"
    add_field(group, Selection, "folds", text, type=int, metavar="K")
    add_field(group, Selection, "holdout", "validate on this part of the rows", type=float, metavar="FRACTION")
    group.add_argument("--probability", action="store_true", help="give probabilities, and predict the most probable")
    if grid:
        text = "what picks the best (default: accuracy, or rmse)"
        add_field(group, Selection, "metric", text, choices=get_args(Metric))
    if seed:
        add_field(group, Selection, "seed", "which rows form a fold")
    group.add_argument("--dask", metavar="ADDRESS", help="run folds on this cluster; it sees what the coordinator sees")

    results = parser.add_argument_group("results")
    results.add_argument("--test", type=Path, metavar="TABLE", help="score this table with the model")
    results.add_argument("--scores", type=Path, metavar="OUT.csv", help="write the scores of --test, or else of TABLE")
    results.add_argument("--model", type=Path, metavar="OUT", help="write the model to this file")


def roles_of(args: Args) -> ColumnRoles:
    groups: LabelGroups = {}
    for text in args.group:
        # A label such as <=50K holds an equals sign of its own.
        name, _, labels = text.partition("=") if text.partition("=")[0][-1:].isalnum() else ("", "", text)
        if (name or text) in groups:
            raise BadInput("two label groups have the same name.", "Rename one, or list their labels together.")
        groups[name or text] = tuple(comma_list(labels or text))
    return ColumnRoles(label=args.label, id_column=args.id, label_groups=groups)


def settings_of(args: Args, *, tune: bool = False) -> Settings:
    secure = getattr(args, "disclose", None) == "model"
    return Settings.of(given(args, Options.__annotations__), secure=secure, tune=tune)


def split_of(args: Args, **policy: Any) -> Split:
    fields = {"partition": args.split, "policy": policy | given(args, POLICY_FLAGS)}
    return Split.parse(fields | given(args, ["parties", "seed", "addresses"]), "the split flags")


def _each(parse: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    return lambda text: [parse(part) for part in comma_list(text) or [text]]


def _cost(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        hint = '; "ppsvm tune" takes a list' if "," in text else ""
        raise argparse.ArgumentTypeError(f"{text!r} is not a number{hint}") from None


def _gamma(text: str) -> float | str:
    try:
        return text if text in ("scale", "auto") else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number, scale or auto") from None


def _class_weight(text: str) -> dict[str, float] | str:
    if text == "balanced":
        return text
    try:
        return {name.strip(): float(weight) for name, weight in (part.rsplit("=", 1) for part in comma_list(text))}
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither balanced nor like yes=3,no=1") from None
