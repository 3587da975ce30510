"""Flags that several commands share, and the records that they stand for."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppsvm_common.errors import BadInput

if TYPE_CHECKING:
    from ppsvm.api.options import Settings
    from ppsvm.column_roles import ColumnRoles
    from ppsvm.simulation.split import Split
    from ppsvm_common.data.labels import LabelGroups

    Commands = argparse._SubParsersAction[argparse.ArgumentParser]

Parser = argparse.ArgumentParser
Args = argparse.Namespace
MODES = ["model", "kernel"]
DEFAULT_PARTIES = 3
PARTITIONS = ["horizontal", "vertical", "arbitrary"]


def add_command(
    commands: "Commands", name: str, run: Callable[[Args], None], summary: str, json: bool = True
) -> Parser:
    parser = commands.add_parser(
        name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False
    )
    parser.set_defaults(run=run)
    if json:
        parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    return parser


def add_table(parser: Parser) -> None:
    parser.add_argument("table", type=Path, metavar="TABLE", help="CSV, TSV, Parquet, xlsx, ARFF or LIBSVM format")
    add_roles(parser)


def add_roles(parser: Parser) -> None:
    parser.add_argument("--label", metavar="COL", help="the column to predict (one-class needs none)")
    parser.add_argument("--id", default="id", metavar="COL", help="the id column, never a feature (default: id)")
    parser.add_argument(
        "--group",
        action="append",
        default=[],
        metavar="[NAME=]LABEL,...",
        help='make these labels one class; labels in no group form the class "rest" (repeatable)',
    )


def add_split(parser: Parser, required: bool = True) -> None:
    group = parser.add_argument_group("split")
    group.add_argument(
        "--split", required=required, choices=PARTITIONS, help="by rows, by columns, or by blocks of both"
    )
    group.add_argument("--parties", type=int, default=DEFAULT_PARTIES, metavar="N", help="how many (default: 3)")
    group.add_argument(
        "--seed", type=int, default=0, help="which rows go to which party or fold; it never reaches a mask (default: 0)"
    )
    group.add_argument("--min-rows", type=int, metavar="N", help="every party's min_rows (default: 10)")
    group.add_argument("--min-rows-per-weight", type=float, metavar="N", help="likewise (default: 4; 0 is no limit)")


def add_disclose(parser: Parser) -> None:
    parser.add_argument(
        "--disclose",
        choices=MODES,
        default="model",
        help="model (default): the kernel stays in secret shares. kernel: the coordinator sees the Gram matrix and "
        "the labels, from which it can largely rebuild the table; every party must allow it",
    )


def add_svm(parser: Parser, grid: bool = False) -> None:
    """With `grid`, --C and --gamma take lists."""
    svm = parser.add_argument_group("the SVM")
    svm.add_argument(
        "--solver",
        choices=["decomposition", "surrogate"],
        help="decomposition solves LIBSVM's problems; surrogate, the squared hinge, is the one under --disclose model",
    )
    svm.add_argument("--type", choices=["c-svc", "nu-svc", "one-class", "epsilon-svr", "nu-svr"], help="default: c-svc")
    svm.add_argument("--kernel", choices=["linear", "rbf", "poly", "sigmoid"], help="default: rbf")
    if grid:
        default = "with neither list, C is 0.1,1,10,100 (linear: a tenth) and gamma is 0.1,0.3,1,3 times scale"
        svm.add_argument("--C", type=_each(_cost), metavar="C,...", help="the costs of an error to try")
        svm.add_argument("--gamma", type=_each(_gamma), metavar="G,...", help=f"likewise; {default}")
    else:
        svm.add_argument("--C", type=_cost, help="the cost of an error (default: 1)")
        svm.add_argument("--gamma", type=_gamma, help="a number, scale (default) or auto")
    svm.add_argument("--degree", type=int, help="of the polynomial kernel (default: 3)")
    svm.add_argument("--coef0", type=float, help="of the polynomial and sigmoid kernels (default: 0)")
    svm.add_argument("--nu", type=float, help="of nu-svc, one-class and nu-svr (default: 0.5)")
    svm.add_argument("--epsilon", type=float, help="of epsilon-svr (default: 0.1)")
    svm.add_argument("--tol", type=float, help="the stopping tolerance (default: 0.001)")
    svm.add_argument("--class-weight", type=_class_weight, metavar="balanced|CLASS=W,...", help="multipliers of C")
    svm.add_argument("--working-set", metavar="RULE", help="decomposition's selection rule (default: two-level)")
    svm.add_argument("--surrogate-route", choices=["newton", "multiplicative"], help="default: newton")

    columns = parser.add_argument_group("columns")
    columns.add_argument("--scale", choices=["standard", "none"], default="standard", help="default: standard")
    for flag, text in [
        ("--drop", "leave these columns out"),
        ("--keep", "use these although they look like ids"),
        ("--categorical", "read these numbers as category codes"),
    ]:
        columns.add_argument(flag, action="extend", type=comma_list, default=[], metavar="COL,...", help=text)
    columns.add_argument("--weight", metavar="COL", help="a column of sample weights, held with the label")


def add_validation(parser: Parser, seed: bool, grid: bool = False) -> None:
    """`seed` is False for a command that has --seed among its split flags."""
    group = parser.add_argument_group("validation")
    group.add_argument("--folds", type=int, metavar="K", help="cross-validate on K folds" + " (default: 5)" * grid)
    group.add_argument("--holdout", type=float, metavar="SHARE", help="validate on this share of the rows, such as 0.2")
    group.add_argument("--probability", action="store_true", help="give probabilities, and predict the most probable")
    if grid:
        metrics = ["accuracy", "balanced-accuracy", "auc", "rmse"]
        group.add_argument("--metric", choices=metrics, help="what picks the best (default: accuracy, or rmse)")
    if seed:
        group.add_argument("--seed", type=int, default=0, help="which rows form a fold (default: 0)")
    group.add_argument(
        "--dask", metavar="ADDRESS", help="run folds on this cluster, which sees what the coordinator sees"
    )


def add_outputs(parser: Parser) -> None:
    group = parser.add_argument_group("results")
    group.add_argument("--test", type=Path, metavar="TABLE", help="score this table with the model")
    group.add_argument("--scores", type=Path, metavar="OUT.csv", help="write the scores of --test, or else of TABLE")
    group.add_argument("--model", type=Path, metavar="OUT", help="write the model to this file")


def roles_of(args: Args) -> "ColumnRoles":
    from ppsvm.column_roles import ColumnRoles

    return ColumnRoles(label=args.label, id_column=args.id, label_groups=groups_of(args))


def groups_of(args: Args) -> "LabelGroups":
    groups: LabelGroups = {}
    for text in args.group:
        # A label such as <=50K holds an equals sign of its own.
        name, _, labels = text.partition("=") if text.partition("=")[0][-1:].isalnum() else ("", "", text)
        if (name or text) in groups:
            raise BadInput("two label groups have the same name.", "Rename one, or list their labels together.")
        groups[name or text] = tuple(comma_list(labels or text))
    return groups


def settings_of(args: Args, *, tune: bool = False) -> "Settings":
    from ppsvm.api.options import Options, Settings

    secure = getattr(args, "disclose", None) == "model"
    return Settings.of(_given(args, Options.__annotations__), secure=secure, tune=tune)


def policy_of(args: Args) -> dict[str, Any]:
    return _given(args, ["min_rows", "min_rows_per_weight"])


def split_of(args: Args, **policy: Any) -> "Split":
    from ppsvm.simulation.split import Split

    policy |= policy_of(args)
    fields = {"partition": args.split, "policy": policy} | _given(args, ["parties", "seed", "addresses"])
    return Split.parse(fields, "the split flags")


def _given(args: Args, names: Any) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def comma_list(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def _each(parse: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    return lambda text: [parse(part) for part in comma_list(text) or [text]]


def _cost(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a number" + '; "ppsvm tune" takes a list' * ("," in text)
        ) from None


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


def check_outputs(outputs: list[Path | None], inputs: list[Path | None]) -> None:
    """Before any work: no result may take the place of an input, of another result, or of what is no file."""
    from ppsvm_common.files import check_replaceable

    # Where standard output goes to a file, that one is taken too.
    taken = [os.path.realpath(path) for path in [*inputs, "/dev/stdout", "/dev/stderr"] if path]
    for path in filter(None, outputs):
        check_replaceable(path)
        if (target := os.path.realpath(path)) in taken:
            raise BadInput(f"{path} is named twice, so writing it would lose a file.", "Choose another name.")
        if any(map(os.path.isfile, Path(target).parents)):
            raise BadInput(f"{path} lies under a file, not a folder.", "Choose another name.")
        taken.append(target)
