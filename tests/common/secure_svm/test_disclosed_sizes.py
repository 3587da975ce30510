"""In its worst case, a job stays within the largest sizes of the table of disclosures."""

import contextlib
import dataclasses
import itertools

import numpy as np
import pytest

from ppsvm_common.errors import NotConverged, Unsupported
from ppsvm_common.options import Kernel, SvmOptions
from ppsvm_common.secure_svm import admm, newton
from ppsvm_common.secure_svm.features.bounds import Bounds
from ppsvm_common.secure_svm.labels import share_labels
from ppsvm_common.secure_svm.precision import Costs
from ppsvm_common.secure_svm.train import shared_features
from ppsvm_common.secure_svm.validation import bins
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.svm.selection import Selection
from tests.support.feature_maps import opened, rings
from tests.support.secure_jobs import run_job, summary_of, table, train

ONE_SOLVE = {"candidates": 1, "folds": 1}


def test_a_solve_that_never_converges(monkeypatch):
    """It starts from Newton's answer, so it tries that method first, and checks from its first step on."""
    tests, costs = [], Costs((1.0, 1.0), 1.0)

    async def never(penalty, features, *_, **__):
        if features.engine.is_coordinator:
            tests.append("newton" if penalty.level == 1 else "admm")
        return False

    async def program(job):
        solver, labels = admm.Solver(await shared_features(job, SvmOptions(kernel="linear"))), await share_labels(job)
        start = dataclasses.replace(await solver.solve(labels, costs, 1e-3), steps=0, by_newton=True)
        for module in admm, newton:
            monkeypatch.setattr(module, "has_converged", never)
        with pytest.raises(NotConverged):
            await solver.solve(labels, costs, 1e-3, start)
        await job.engine.role.announce(np.zeros(1), "end")  # A party holds small messages back until it waits.

    monkeypatch.setattr(admm, "pays_after", lambda *_: 0)
    run_job(program, *table(200, 1), parties=2)
    assert tests.count("newton") >= 5 * newton.MAX_HESSIANS and tests.count("admm") > 40
    assert len(tests) <= Disclosure.CONVERGED.most_elements(ONE_SOLVE)


def test_the_loosest_bound_on_a_polynomial():
    cells, labels = rings(100)
    counts = []
    for degree, rows in itertools.product(range(1, 12), np.geomspace(10, 1e9, 60).astype(int).tolist()):
        summary = summary_of(cells, labels)
        columns = tuple(column.model_copy(update={"present": rows}) for column in summary.encoding.columns)
        encoding = summary.encoding.model_copy(update={"rows": rows, "columns": columns})
        summary = summary.model_copy(update={"encoding": encoding, "bound_bits": 30})
        with contextlib.suppress(Unsupported):
            counts.append(len(Bounds.of(summary, Kernel(name="poly", degree=degree)).guesses))
    assert 3 < max(counts) <= Disclosure.POLYNOMIAL_BOUND.most_elements(ONE_SOLVE)


def test_bins_where_every_edge_is_kept(monkeypatch):
    find, log = bins.Histogram._open_kept_edges, []

    async def keep_all(*arguments):
        return np.ones_like(await find(*arguments))

    monkeypatch.setattr(bins.Histogram, "_open_kept_edges", keep_all)
    monkeypatch.setattr(bins, "_EDGES", np.linspace(-1, 1, len(bins._EDGES)))  # So that no bin is empty.
    train(*table(3000, 3, classes=3), parties=2, log=log, selection=Selection(folds=2))
    for entry in Disclosure.SMALL_BINS, Disclosure.SCORE_BINS:
        elements = sum(np.size(values) for tag, values in opened(log) if tag == entry)
        assert elements == entry.most_elements({"outputs": 3, "parts": 1})
