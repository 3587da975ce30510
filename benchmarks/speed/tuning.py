"""A grid under `--disclose kernel` beside GridSearchCV, and a path of C in the other modes beside single trainings."""

import importlib
from functools import partial

import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV, PredefinedSplit

import ppsvm
from benchmarks import tables
from benchmarks.speed.bench import Bench, Cases, Result, timed
from ppsvm_common.options import KernelName
from ppsvm_common.study.job import Mode
from ppsvm_common.svm.folds import assign_folds
from ppsvm_common.svm.selection import Selection

FOLDS = 5
GRID = {"C": [0.25, 1, 4, 16, 64], "gamma": [0.01, 0.03, 0.1, 0.3, 1]}
PATH = np.logspace(-2, 2, 10).tolist()


def cases(bench: Bench) -> Cases:
    yield "tune, 5 folds: kernel, 5 x 5 grid, magic_gamma", partial(_on_kernel, bench, "magic_gamma")
    for table, kernel in [
        ("pima_diabetes", "linear"),
        ("ionosphere", "linear"),
        ("magic_gamma", "linear"),
        ("german_categorical", "rbf"),
        ("magic_gamma", "rbf"),
    ]:
        for title, mode in ("shares", "exact-model"), ("private", "model"):
            yield (
                f"tune, 5 folds: {title}, ten values of C, {table}, {kernel}",
                partial(_path, bench, table, kernel, mode),
            )


def _on_kernel(bench: Bench, name: str) -> Result:
    with ppsvm.simulate(bench.table(name), "label", split="horizontal", allow="kernel") as study:
        seconds, ours = timed(lambda: study.tune(disclose="kernel", folds=FOLDS, **GRID), repeats=1)
        parts = [pd.read_csv(study.folder.parent / party / "data.csv") for party in study.parties]
    labels = [part["label"].to_numpy(float) for part in parts]
    held = zip(study.parties, labels, strict=True)
    folds = np.concatenate([assign_folds(own, True, Selection(folds=FOLDS), party) for party, own in held])
    rows = tables.encode(pd.concat(parts, ignore_index=True).drop(columns=["id", "label"]))
    # The peer uses every core within one fit.
    search = GridSearchCV(importlib.import_module("sklearnex.svm").SVC(), GRID, cv=PredefinedSplit(folds))
    peer, _ = timed(lambda: search.fit(rows, np.concatenate(labels)), repeats=1)
    theirs = np.transpose([search.cv_results_[f"split{fold}_test_score"] for fold in range(FOLDS)])
    apart = abs(np.array(ours.fold_scores) - theirs).max()
    return Result(seconds, {"GridSearchCV, intelex": peer}, f"fold scores within {apart:.4f}", bool(apart < 0.002))


def _path(bench: Bench, name: str, kernel: KernelName, mode: Mode) -> Result:
    """A single training is at C = 1, on all rows."""
    with ppsvm.simulate(bench.table(name), "label", split="horizontal", allow=mode) as study:
        single, _ = timed(lambda: study.train(disclose=mode, kernel=kernel))
        seconds, tuned = timed(lambda: study.tune(disclose=mode, kernel=kernel, C=PATH, folds=FOLDS), repeats=1)
    skipped = sum(candidate.score is None for candidate in tuned.grid.candidates)
    return Result(seconds, {}, f"{skipped} skipped", not skipped, {"trainings per fold": seconds / single / FOLDS})
