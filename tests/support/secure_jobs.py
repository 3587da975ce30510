"""Whole jobs on shares over in-memory links, and the plaintext optimum to hold them to."""

import numpy as np
from sklearn.svm import LinearSVC

from ppsvm_common.data.blocks import Block, DataLayout, LocalData, Region
from ppsvm_common.data.encoding import Encoding, NumberColumn, Summary
from ppsvm_common.options import SvmOptions
from ppsvm_common.secure_svm.features.width import map_size
from ppsvm_common.secure_svm.inputs import MadeUpRows, SecureJob
from ppsvm_common.secure_svm.train import train_on_shares
from ppsvm_common.study.job import Training
from tests.support.memory import run_program


def table(rows, columns, noise=1.0, classes=2, seed=0):
    """Correlated standardised columns, and labels from noisy linear scores."""
    rng = np.random.default_rng(seed)
    cells = rng.normal(size=(rows, columns)) @ (np.eye(columns) + rng.normal(size=(columns, columns)) / columns**0.5)
    cells = (cells - cells.mean(axis=0)) / cells.std(axis=0)
    scores = cells @ rng.normal(size=(columns, classes)) / columns**0.5 + noise * rng.normal(size=(rows, classes))
    return cells, (scores + np.linspace(0, 0.5, classes)).argmax(axis=1)


def summary_of(cells, labels):
    """As if `cells` were a raw table under --scale none."""
    columns = [
        NumberColumn(name=f"x{at}", present=len(cells), mean=column.mean(), deviation=column.std())
        for at, column in enumerate(cells.T)
    ]
    counts = np.bincount(labels).tolist()
    return Summary(
        encoding=Encoding(rows=len(cells), scale="none", columns=tuple(columns)),
        classes=tuple(f"c{at}" for at in range(len(counts))),
        class_counts=tuple(counts),
        bound_bits=int(np.ceil(np.log2(np.abs(cells).max()))),
    )


def partition(cells, labels, split, parties):
    """Each party's data, and the layouts that the coordinator knows."""
    rows, columns = np.arange(len(cells)), np.arange(cells.shape[1])
    holdings = []
    for party in range(parties):
        mine = rows[party::parties]
        regions, label_rows = {
            "horizontal": ([(mine, columns)], mine),
            "vertical": ([(rows, columns[party::parties])], rows if party == 0 else rows[:0]),
            "arbitrary": ([(mine, columns[::2]), (rows[(party + 1) % parties :: parties], columns[1::2])], mine),
        }[split]
        blocks = [Block(*region, cells[np.ix_(*region)]) for region in regions]
        holdings.append(LocalData(blocks, label_rows, labels[label_rows].astype(float), np.ones(len(label_rows))))
    layouts = [DataLayout([Region(b.rows, b.features) for b in held.blocks], held.label_rows) for held in holdings]
    return holdings, layouts


def made_up_rows(cells, count):
    """From one Gaussian. A real job's, which follow the rows' clusters, are tested in whole studies."""
    random, centred = np.random.default_rng(0), cells - cells.mean(axis=0)
    rows = random.normal(size=(count + 1000, min(cells.shape))) @ np.linalg.qr(centred / len(cells) ** 0.5, "r")
    return MadeUpRows(cells.mean(axis=0) + 0.8 * rows[:count], cells.mean(axis=0) + rows[count:])


def run_job(program, cells, labels, split="horizontal", parties=3, log=None, max_weights=10**6):
    """The results of `program(job)` at every role, the coordinator's first."""
    holdings, layouts = partition(cells, labels, split, parties)
    summary = summary_of(cells, labels)

    def start(engine):
        own = layouts if engine.is_coordinator else holdings[engine.role.index]
        made_up = made_up_rows(cells, map_size(summary, max_weights)[0]) if engine.is_coordinator else None
        return program(SecureJob(engine, own, summary, max_weights, 10, split == "horizontal", made_up))

    return run_program(start, parties, log)


def train(cells, labels, split="horizontal", parties=3, log=None, max_weights=10**6, selection=None, **options):
    options = SvmOptions(**{"solver": "surrogate", "kernel": "linear", **options})
    per_weight = len(cells) / (max_weights + 0.5)
    task = Training.model_construct(options=options, selection=selection, min_rows=10, min_rows_per_weight=per_weight)

    def program(job):
        at_party = selection and not job.engine.is_coordinator
        folds = job.own.label_rows // parties % selection.splits if at_party else None
        return train_on_shares(job.engine, job.own, folds, job.summary, task, split, job.made_up)

    return run_job(program, cells, labels, split, parties, log)[0][0]


def optimum(cells, positive, costs):
    """LIBLINEAR's weights, the bias last."""
    liblinear = LinearSVC(tol=1e-9, max_iter=100_000, random_state=0)
    liblinear.fit(cells, positive, np.full(len(cells), costs))
    return np.append(liblinear.coef_, liblinear.intercept_)


def excess(weights, cells, positive, costs):
    """By what fraction the objective of `weights` is above that of the optimum."""

    def objective(w):
        slack = np.maximum(1 - np.where(positive, 1, -1) * (cells @ w[:-1] + w[-1]), 0)
        return w @ w / 2 + np.sum(costs * slack**2)

    return objective(weights) / objective(optimum(cells, positive, costs)) - 1


def weights_of(trained, classifier=0):
    return np.append(trained.predictor.coefficients[:, classifier], trained.predictor.intercepts[classifier])
