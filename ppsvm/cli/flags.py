"""The flags of the commands here. They stand apart from the code that runs them, so that `--help` is quick."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

from ppsvm.column_roles import ColumnRoles
from ppsvm.simulation.split import Split
from ppsvm_common.cli.flags import (
    Parser,
    add_allow,
    add_column_lists,
    add_disclose,
    add_field,
    add_file_options,
    add_folder,
    add_with_id,
    comma_list,
)
from ppsvm_common.data.columns import ColumnOptions
from ppsvm_common.options import SvmOptions
from ppsvm_common.study.config import Partition
from ppsvm_common.study.policy import Policy
from ppsvm_common.svm.selection import DEFAULT_FOLDS, Metric, Selection
from ppsvm_party.client.asking import DEFAULT_WAIT_SECONDS


def add_fit(parser: Parser) -> None:
    _add_table(parser)
    add_field(parser, Policy, "min_rows", "rows that a level needs", metavar="N")
    parser.add_argument("--dp-epsilon", type=_epsilon, help=argparse.SUPPRESS)  # Known, so that its refusal says why.
    _add_training(parser, seed=True)


def add_simulate(parser: Parser) -> None:
    _add_table(parser)
    _add_split(parser)
    add_privacy(parser)
    _add_training(parser, seed=False)


def add_train(parser: Parser) -> None:
    add_folder(parser, "the coordinator's folder")
    add_privacy(parser)
    add_parties(parser)
    _add_training(parser, seed=True)
    add_file_options(parser)


def add_tune(parser: Parser) -> None:
    parser.add_argument("source", type=Path, metavar="DIR|TABLE", help="the coordinator's folder, or a local table")
    _add_roles(parser)
    add_file_options(parser)
    _add_split(parser, required=False, by_name=True)
    add_privacy(parser)
    _add_training(parser, seed=False, grid=True)
    parser.set_defaults(disclose=None)  # Where the flag does not apply, we must know whether it was given.


def add_describe(parser: Parser) -> None:
    parser.add_argument("source", type=Path, metavar="DIR|TABLE", help="the coordinator's folder, or a local table")
    add_privacy(parser)
    add_parties(parser)
    parser.set_defaults(disclose=None)  # Where the flag does not apply, we must know whether it was given.
    text = "epsilon-svr describes the label as a quantity, and one-class leaves it out"
    add_field(parser, SvmOptions, "type", text, choices=["c-svc", "epsilon-svr", "one-class"])
    add_column_lists(parser)
    parser.add_argument("--again", action="store_true", help="pay for new figures, though a stored description fits")
    text = "show only these by site, as is needed where the sites are many"
    parser.add_argument("--column", type=comma_list, action="extend", default=[], metavar="COL,...", help=text)
    parser.add_argument("--sample", type=int, metavar="N", help="write so many made-up rows, on which to rehearse")
    parser.add_argument("--out", type=Path, metavar="FILE.csv", help="for --sample (default: made-up.csv)")
    parser.add_argument("--seed", type=int, help="for --sample: which rows are made up (default: 0)")
    _add_roles(parser)
    add_file_options(parser)


def add_evaluate(parser: Parser) -> None:
    parser.add_argument(
        "model", type=Path, metavar="MODEL|DIR", help="a model file, or a member's folder for its latest"
    )
    text = "a local table with the label, or the coordinator's folder for the study's own rows"
    parser.add_argument("source", type=Path, metavar="TABLE|DIR", help=text)
    parser.add_argument("--name", help="which of that member's models")
    parser.add_argument("--by", metavar="COL", help="for a table: also give the figures for each value of this column")
    add_privacy(parser)
    add_parties(parser)
    parser.set_defaults(disclose=None)
    text = "for a study: let the parties see a model whose support vectors are rows of your own table"
    parser.add_argument("--send-rows", action="store_true", help=text)
    text = "for a table that scores through the study: how long to wait (default: %(default)g)"
    parser.add_argument("--wait", type=float, default=DEFAULT_WAIT_SECONDS, metavar="SECONDS", help=text)
    add_file_options(parser)


def add_compare(parser: Parser) -> None:
    add_folder(parser, "the coordinator's folder")
    parser.add_argument("party", metavar="PARTY", help="the one that asks what the others add")
    add_privacy(parser)
    _add_training(parser, seed=True, scores=False)


def add_split(parser: Parser) -> None:
    _add_table(parser)
    _add_split(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="gets a folder for each member")
    add_allow(parser, "every party's")
    add_field(parser, Policy, "dp_epsilon", "every party's privacy budget, for all its jobs", metavar="E")
    parser.add_argument("--weight", metavar="COL", help="a column of sample weights, to go with the label")
    parser.add_argument("--fold-by", metavar="COL", help="a column that groups folds, to go with the label")
    parser.add_argument("--replace", action="store_true", help="discard a study that split made in DIR before")
    ways = parser.add_mutually_exclusive_group()
    text = "where the parties will run; one on another host listens on all interfaces (default: loopback)"
    ways.add_argument("--addresses", type=comma_list, metavar="HOST:PORT,...", help=text)
    ways.add_argument("--address", metavar="HOST:PORT", help='the parties dial out, to "study serve" there')


def add_audit(parser: Parser) -> None:
    _add_table(parser)
    _add_split(parser)
    job = parser.add_argument_group("the job to audit")
    job.add_argument("--rows", type=int, default=1000, metavar="N", help="train on this many at most (default: 1000)")
    add_field(job, SvmOptions, "kernel", "any that runs in every mode", choices=["linear", "rbf", "poly"])
    add_field(job, SvmOptions, "C", "the cost of an error")
    add_field(job, SvmOptions, "gamma", "a number", type=float)
    text = "the cost of the job under --disclose model (default: auto, as for a real study of this many rows)"
    job.add_argument("--dp-epsilon", type=_epsilon, metavar="E|auto", help=text)
    add_column_lists(job)


def add_demo(_parser: Parser) -> None:
    """The demo has no flags of its own."""


def add_add(parser: Parser) -> None:
    add_folder(parser, "the coordinator's folder")
    parser.add_argument("cards", type=Path, nargs="+", metavar="CARD", help="a party's NAME.card.toml")


add_replace = add_add


def add_create(parser: Parser) -> None:
    add_add(parser)
    parser.add_argument("--name", help="of the study (default: the folder's name)")
    _add_partition(parser)
    _add_roles(parser)
    _add_coordinator(parser)


def _add_coordinator(parser: Parser) -> None:
    parser.add_argument("--address", metavar="HOST:PORT", help='where parties that dial out reach "study serve"')
    text = "the party that runs the coordinator; only for a horizontal study, and then only --disclose model runs"
    parser.add_argument("--hosted-by", metavar="PARTY", help=text)


def add_drop(parser: Parser) -> None:
    add_folder(parser, "the coordinator's folder")
    parser.add_argument("names", nargs="+", metavar="NAME", help="a party")


def add_amend(parser: Parser) -> None:
    add_folder(parser, "the coordinator's folder")
    parser.add_argument("--dictionary", type=Path, metavar="FILE", help="in place of the study's own")
    _add_coordinator(parser)


def add_serve(parser: Parser) -> None:
    add_folder(parser, "the coordinator's folder")
    text = "for the parties' calls (default: the port of the study's address, on every IPv4 interface)"
    parser.add_argument("--listen", metavar="HOST:PORT", help=text)


def add_answer(parser: Parser) -> None:
    add_folder(parser, "the coordinator's folder")
    parser.add_argument("--watch", action="store_true", help="keep answering until stopped")


def _add_table(parser: Parser) -> None:
    parser.add_argument(
        "table", type=Path, metavar="TABLE", help="CSV, xlsx, Parquet, SAS, SPSS, Stata, ARFF, LIBSVM or SQL"
    )
    _add_roles(parser)
    add_file_options(parser)


def _add_roles(parser: Parser) -> None:
    parser.add_argument("--label", metavar="COL", help="the column to predict (one-class needs none)")
    default = ColumnRoles.model_fields["id_column"].default
    parser.add_argument("--id", default=default, metavar="COL", help=f"never a feature (default: {default})")
    text = 'make these labels one class; labels in no group form the class "rest" (repeatable)'
    parser.add_argument("--group", action="append", default=[], metavar="[NAME=]LABEL,...", help=text)
    parser.add_argument("--dictionary", type=Path, metavar="FILE", help='what the cells mean; see "ppsvm dictionary"')


def add_privacy(parser: Parser) -> None:
    add_disclose(parser)
    text = (
        "under --disclose model, the most that the job may spend of each party's privacy budget; less means more noise "
        "(default: auto, the least that serves a table of this size)"
    )
    parser.add_argument("--dp-epsilon", type=_epsilon, metavar="E|auto", help=text)
    text = "print the job's privacy cost, memory, bytes and rounds, and whether a party would refuse it; spend nothing"
    parser.add_argument("--dry-run", action="store_true", help=text)


def add_parties(parser: Parser) -> None:
    text = "in a horizontal study, only these take part; in any other, only their columns are used, on the same rows"
    parser.add_argument("--parties", type=comma_list, metavar="NAME,...", help=text)


def _add_partition(parser: Parser, required: bool = True) -> None:
    text = "by rows, by columns, or by blocks of both"
    parser.add_argument("--split", required=required, choices=get_args(Partition), help=text)


def _add_split(parser: Parser, required: bool = True, by_name: bool = False) -> None:
    _add_partition(parser, required)
    group = parser.add_argument_group("the parties of a split")
    if by_name:
        text = "with --split, how many; for a coordinator's folder, which of them train, as in train"
        group.add_argument("--parties", type=comma_list, metavar="N|NAME,...", help=text)
    else:
        add_field(group, Split, "parties", "how many", metavar="N")
    add_field(group, Split, "seed", "which rows go to which party or fold; it never reaches a mask or the noise")
    add_field(group, Policy, "min_rows", "every party's min_rows", metavar="N")
    add_field(group, Policy, "min_rows_per_weight", "likewise; 0 is no limit", metavar="N")


def _add_training(parser: Parser, *, seed: bool, grid: bool = False, scores: bool = True) -> None:
    """With `grid`, --C and --gamma take lists. `seed` is False for a command that has --seed among its split flags."""
    svm = parser.add_argument_group("the SVM")
    text = "for fit and --disclose kernel; exact-model uses surrogate, the L2-loss SVM, and model noisy descent"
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
    add_field(svm, SvmOptions, "epsilon", "of epsilon-svr; it has nothing to do with privacy")
    add_field(svm, SvmOptions, "tol", "the stopping tolerance; --disclose model takes a fixed number of steps")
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
    group.add_argument("--leave-site-out", action="store_true", help="judge each site by a model of the others")
    add_field(
        group, Selection, "fold_by", "keep rows with one value here, such as a patient's, in one fold", metavar="COL"
    )
    if grid:
        text = "what picks the best (default: accuracy; auc for a rare outcome; rmse)"
        add_field(group, Selection, "metric", text, choices=get_args(Metric))
    if seed:
        add_field(group, Selection, "seed", "which rows form a fold")
    group.add_argument("--dask", metavar="ADDRESS", help="run folds on this cluster; it sees what the coordinator sees")

    decisions = parser.add_argument_group("decisions")
    decisions.add_argument(
        "--positive", metavar="CLASS", help="the event, of two classes (default: the dictionary's, or the later)"
    )
    decisions.add_argument("--probability", action="store_true", help="also give probabilities")
    for name in "sensitivity", "specificity":
        text = f"put the threshold where held-out rows have this {name}, such as 0.8"
        add_field(decisions, Selection, name, text, type=float, metavar="S")

    results = parser.add_argument_group("results")
    results.add_argument("--name", help="by which predict and other commands find the model in a member's folder")
    if not scores:
        return
    results.add_argument("--test", type=Path, metavar="TABLE", help="score this table with the model")
    results.add_argument("--scores", type=Path, metavar="OUT.csv", help="write the scores of --test, or else of TABLE")
    add_with_id(results)
    results.add_argument("--model", type=Path, metavar="OUT", help="write the model to this file")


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


def _epsilon(text: str) -> float | str:
    try:
        return text if text == "auto" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither a number nor auto") from None


def _class_weight(text: str) -> dict[str, float] | str:
    if text == "balanced":
        return text
    try:
        return {name.strip(): float(weight) for name, weight in (part.rsplit("=", 1) for part in comma_list(text))}
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither balanced nor like yes=3,no=1") from None
