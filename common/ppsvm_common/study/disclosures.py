"""The one table of what a job discloses, and the list of the messages that disclose nothing.

A party refuses any message that is in neither, and any disclosure past its largest size. The consent text, the log
and the report are rendered from the table, and a test holds docs/security.md to it.
"""

import math
from collections.abc import Collection, Mapping
from enum import StrEnum
from typing import Literal, NamedTuple, Self

from ppsvm_common.options import SvmOptions
from ppsvm_common.study.config import Partition
from ppsvm_common.study.job import Goal, Mode

Audience = Literal["every member", "the coordinator", "one party"]
ALL: Audience = "every member"
COORDINATOR: Audience = "the coordinator"
ONE: Audience = "one party"
DIGEST_WORDS = 6  # One party's part of INPUT_DIGESTS: a SHA-256 digest, encrypted, and its tag.


class Sensitivity(NamedTuple):
    """The Euclidean distance by which one row can move a noisy sum. A test holds `sums.queries` to these formulas."""

    blanked: str  # In a horizontal study.
    replaced: str  # In any other.


class Disclosure(StrEnum):
    """An entry's value is its tag on the wire.

    `when` names the traits that a job must have for the entry to apply (see `traits_of`).
    `largest` is a product of numbers and of the job's public sizes. It bounds the elements disclosed in a whole job.
    """

    audience: Audience
    when: frozenset[str]
    largest: list[str]
    sentence: str

    def __new__(cls, tag: str, audience: Audience, when: str, largest: str, sentence: str) -> Self:
        entry = str.__new__(cls, tag)
        entry._value_, entry.audience, entry.sentence = tag, audience, sentence
        entry.when, entry.largest = frozenset(when.split()), largest.split(" x ")
        return entry

    @property
    def sensitivity(self) -> "Sensitivity | None":
        """None unless the entry is a noisy one."""
        return _SENSITIVITIES.get(self)

    def most_elements(self, sizes: Mapping[str, int]) -> int:
        """A size that is not yet known counts as zero, so nothing that depends on it can be disclosed early."""
        return math.prod(int(factor) if factor.isdecimal() else sizes.get(factor, 0) for factor in self.largest)

    # fmt: off
    DESCRIPTION = ("description", COORDINATOR, "", "record",
        "Each party's policy, budget balance and waiting queries, and each of its tables' row count, columns' names "
        "and kinds, and kinds of fault.")
    JOB = ("job", ALL, "", "record",
        "The job as it was asked: its options, and the names, kinds and holders of the columns that it uses.")
    TABLE_ROWS = ("align/rows", ALL, "", "tables",
        "The number of rows in each table or, in an exact job, in its cohort.")
    PSEUDONYMS = ("align/pseudonyms", COORDINATOR, "ids", "2 x own_rows",
        "Which tables share each row, under keyed pseudonyms that it cannot read.")
    LABEL_HOLDERS = ("align/labelled", COORDINATOR, "ids", "own_rows",
        "Which table holds each pseudonymous row's label.")
    POOLED_ROWS = ("align/pooled", ALL, "", "1",
        "The number of rows that the job uses: their total, or the size of the overlap.")
    POSITIONS = ("align/positions", ONE, "", "own_rows",
        "Which of its own rows the job uses and so, where rows are matched by id, that others hold those ids too.")
    INPUT_DIGESTS = ("align/inputs", ALL, "training exact", "96",
        "Whether each party's input is the same as in an earlier job, from a digest under a key of its own.")
    COHORT = ("noisy/cohort", ALL, "training noisy", "budget",
        "If the study has a cohort, the noisy number of its rows.")
    NAMES = ("noisy/names", ALL, "training noisy", "record",
        "The names of the classes and levels whose noisy count at some party clears a bar, and at which parties.")
    NOISY_LEVELS = ("noisy/level-counts", ALL, "training noisy", "budget",
        "Noisy counts of those classes and levels.")
    TALLIES = ("noisy/tallies", ALL, "training noisy", "budget",
        "Noisy counts of the missing cells, and of the named classes and levels: pooled, or at each site.")
    MAGNITUDES = ("noisy/magnitudes", ALL, "training noisy", "budget",
        "For each numeric column, noisy counts of its missing cells and of the others' orders of magnitude.")
    WINDOWS = ("noisy/moments", ALL, "training noisy", "budget",
        "Each numeric column's noisy mean and deviation: pooled or, in a description, at each site.")
    LENGTHS = ("noisy/lengths", ALL, "training noisy", "budget",
        "A noisy histogram of the lengths of the rows' features.")
    SPREAD = ("noisy/spread", ALL, "training noisy", "budget",
        "The noisy covariance of the encoded columns, and of the features along a few directions.")
    CLUSTERS = ("noisy/clusters", ALL, "training noisy", "budget",
        "The noisy sizes and centres of clusters of rows.")
    GRADIENT = ("noisy/gradient", ALL, "training noisy", "budget",
        "At each step, the noisy sum of the rows' gradients. The model is made from these.")
    NOISY_CONFUSION = ("noisy/confusion", ALL, "training noisy", "budget",
        "Noisy counts of the rows by true and by predicted class: pooled, or at each site.")
    NOISY_BINS = ("noisy/score-bins", ALL, "training noisy histograms", "budget",
        "In validation, evaluation, regression and one-class, noisy histograms of the scores or errors: pooled, or at "
        "each site.")
    NOISY_ERRORS = ("noisy/errors", ALL, "training noisy histograms", "budget",
        "In regression, noisy sums of the rows' squared errors: pooled, or at each site.")
    FILLED_CELLS = ("summary/present", ALL, "training exact", "columns",
        "Each numeric column's pooled number of filled cells.")
    LEVEL_COUNTS = ("summary/sketch", COORDINATOR, "training exact", "13480960",
        "The pooled count of each rare level, unnamed, and roughly how many parties use each spelling of a class.")
    LEVELS = ("summary/names", ALL, "training exact", "10168000",
        "The names and pooled counts of the classes, and of the levels that at least min_rows rows have.")
    SUMS = ("summary/sums", COORDINATOR, "training exact", "80 x columns",
        "Each numeric column's pooled sum and sum of squares, unrounded.")
    MOMENTS = ("summary/pooled", ALL, "training exact", "record",
        "Each numeric column's pooled mean and deviation.")
    SITE_FIGURES = ("summary/by-site", COORDINATOR, "exact description", "record",
        "In a description, each site's own counts of missing cells and of the named classes and levels, and the mean "
        "and deviation of each column, or numeric label, in which it has min_rows cells.")
    EVALUATION = ("evaluation/counts", COORDINATOR, "exact evaluation", "evaluation_counts",
        "In an evaluation, histograms of the scores, and sums of the squared errors, of any model that it chooses: "
        "pooled, or at each site. They have no noise, and a bin can show one row's label.")
    BOUND = ("bound/exceeded", ALL, "exact", "256",
        "The least power of two that bounds all encoded values.")
    EXACT_SPREAD = ("landmarks/spread", ALL, "training shares landmarks", "map_inputs x map_inputs",
        "For an RBF or polynomial kernel, the covariance of the encoded columns, with no noise. It can show the other "
        "cells of a row that has an unusual one.")
    EXACT_CLUSTERS = ("landmarks/clusters", ALL, "training shares landmarks", "5 x 128 x map_inputs",
        "For an RBF or polynomial kernel, in each of five rounds, the sizes and centres of clusters of at least "
        "min_rows rows, with no noise. The difference between two can show a row.")
    POLYNOMIAL_BOUND = ("open/polynomial-bound", ALL, "training shares poly", "12 x candidates",
        "For a polynomial kernel, the rows' mean squared length in the kernel's space, to within a factor of 16.")
    CONVERGED = ("open/converged", ALL, "training shares", "200 x candidates x folds",
        "After how many steps the solver converged.")
    HELD_OUT_ROWS = ("open/held-out-rows", ALL, "shares validation", "classes x parts",
        "In validation, the number of held-out rows of each class: pooled, and at each site.")
    HITS = ("open/hits", ALL, "shares validation", "classes x candidates",
        "In validation, how many held-out rows each candidate predicts rightly.")
    SCORE_MOMENTS = ("open/score-moments", ALL, "shares validation", "2 x outputs x candidates",
        "In validation, the mean and deviation of the held-out scores.")
    AUC = ("open/auc", ALL, "shares validation", "outputs x candidates x parts",
        "In validation, each classifier's AUC: pooled, and at each site.")
    SMALL_BINS = ("open/small-bins", ALL, "shares validation", "39 x outputs x parts",
        "In validation, which bins of scores must be joined so that each has min_rows rows.")
    SCORE_BINS = ("open/score-bins", ALL, "shares validation", "123 x outputs x parts",
        "In validation, each joined bin's number of rows, its number of positive rows and its sum of scores: "
        "pooled, and at each site.")
    CONFUSION = ("open/confusion", ALL, "shares validation", "classes x classes x parts",
        "In validation, the held-out rows by true and by predicted class: pooled, and at each site.")
    GRAM = ("gram", COORDINATOR, "kernel", "rows x gram_width",
        "The Gram matrix of all rows, from which it can largely rebuild the table.")
    LABELS = ("labels/targets", COORDINATOR, "kernel", "rows",
        "Every row's label and so, once it has solved, the support vectors and every row's score.")
    SAMPLE_WEIGHTS = ("labels/weights", COORDINATOR, "training kernel", "rows",
        "Every row's sample weight, if the job has any.")
    FOLDS = ("labels/folds", COORDINATOR, "kernel validation", "rows",
        "In validation, every row's fold, and so its held-out scores. A Dask cluster that it uses sees the same.")
    WEIGHTS = ("open/weights", ALL, "training exact weights", "weights x outputs",
        "The model's weights. They are exact, with no differential privacy, and can give rows away.")
    MODEL = ("model/file", ALL, "training", "1073741824",
        "The model's file: its options, its intercepts and any validation figures, pooled and by site. If the "
        "model is weak, also its accuracy.")
    COEFFICIENTS = ("model/coefficients", ONE, "training kernel support", "rows x outputs",
        "The coefficient of each row whose label it holds, and so which of those rows are support vectors.")
    QUERY = ("new/wanted", ALL, "scoring", "record",
        "In scoring, which party asks, when, for how many rows, and which columns it lacks.")
    SUPPLIED_COLUMNS = ("new/held", COORDINATOR, "scoring", "tables x columns",
        "In scoring, which of those columns each other table supplies.")
    NEW_PSEUDONYMS = ("new/pseudonyms", COORDINATOR, "scoring ids", "2 x own_rows",
        "In scoring, those tables' sizes and which of them share each row, under keyed pseudonyms that it cannot read. "
        "It sees that a row is asked about again, if that is within ten minutes.")
    UNKNOWN_ROWS = ("new/unknown", ONE, "scoring ids", "new_rows x parties",
        "In scoring, which other parties lack each row that it asked about.")
    KEPT_LAYOUT = ("kept/layout", COORDINATOR, "scoring kernel", "blocks x rows x gram_width",
        "In scoring, once more which party holds which of the training rows, columns and labels.")
    KEPT_COEFFICIENTS = ("kept/coefficients", COORDINATOR, "scoring kernel", "rows x outputs",
        "In scoring, the coefficients again, with the new rows in the Gram matrix, and so those rows' scores.")
    SCORES = ("open/scores", ONE, "scoring", "new_rows x outputs",
        "In scoring, the scores of the rows that it asked about, which tell of the other parties' cells.")
    # fmt: on


# `columns`, `radius`, `directions` and `outputs` are the query's own. `stretch` bounds the directions' spectral norm.
# `pulls` is the number of models that keep a row, and twice that with more than two classes.
_ONE_COUNT, _COUNT_BY_COLUMN = Sensitivity("1", "sqrt(2)"), Sensitivity("sqrt(columns)", "sqrt(2 x columns)")
_SENSITIVITIES = {
    Disclosure.COHORT: Sensitivity("1", "1"),
    Disclosure.NAMES: _COUNT_BY_COLUMN,
    Disclosure.NOISY_LEVELS: _COUNT_BY_COLUMN,  # The very counts that the names came from, so they cost no more.
    Disclosure.TALLIES: _COUNT_BY_COLUMN,
    Disclosure.MAGNITUDES: _COUNT_BY_COLUMN,
    Disclosure.WINDOWS: Sensitivity("radius x sqrt(columns)", "2 x radius x sqrt(columns)"),
    Disclosure.LENGTHS: _ONE_COUNT,
    Disclosure.SPREAD: Sensitivity(
        "radius x (radius x stretch + sqrt(directions) / 4096)",
        "radius x (sqrt(2) x radius x stretch + sqrt(directions) / 2048)",
    ),
    Disclosure.CLUSTERS: Sensitivity("radius", "2 x radius"),
    Disclosure.GRADIENT: Sensitivity("radius x sqrt(pulls)", "2 x radius x sqrt(pulls)"),
    Disclosure.NOISY_CONFUSION: _ONE_COUNT,
    Disclosure.NOISY_BINS: Sensitivity("sqrt(outputs)", "sqrt(2 x outputs)"),
    Disclosure.NOISY_ERRORS: Sensitivity("1", "sqrt(2)"),
}

# Every other message, by the reason why it tells its receiver nothing more.
UNINFORMATIVE = {
    "is under a one-time mask": ("shares/masked", "shares/dealt"),
    "agrees keys": ("keys/own", "keys/all", "keys/encrypted", "keys/relayed", "keys/dealt"),
    "is empty": ("opened", "model/received", "model/store"),
    "says what became of the party's own staged models and queries": ("recovery",),
    "says whether a scoring job still stands": ("query/ready",),
    "follows from entries above": (
        *("summary/decoded", "summary/common", "bound/bits", "public/sigmoids"),
        *("public/landmarks", "public/retained", "public/whitening", "public/site-rows"),
        *("sums/query", "sums/numbers"),
    ),
}


def traits_of(
    partition: Partition, mode: Mode, options: SvmOptions | None = None, validates: bool = False, goal: Goal = "model"
) -> set[str]:
    """The traits of a job that trains with these options or, without any, of one that scores."""
    if goal != "model":
        asked = {"training", goal, "noisy" if mode == "model" else "exact"}
        return (
            asked
            | ({"ids"} if partition != "horizontal" else set())
            | ({"validation", "histograms"} if goal == "evaluation" else set())
        )
    linear = options is not None and options.kernel == "linear"
    traits = {
        "scoring" if options is None else "training": True,
        {"model": "noisy", "exact-model": "shares", "kernel": "kernel"}[mode]: True,
        "exact": mode != "model",
        "ids": partition != "horizontal",
        "validation": validates,
        "histograms": validates or (options is not None and not options.classifies),
        "landmarks": mode == "exact-model" and not linear,
        "weights" if mode != "kernel" or linear else "support": True,
    }
    return {trait for trait, holds in traits.items() if holds} | ({options.kernel} if options else set())


def disclosed_by(traits: Collection[str]) -> list[Disclosure]:
    return [entry for entry in Disclosure if entry.when.issubset(traits)]
