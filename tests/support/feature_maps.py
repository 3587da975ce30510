"""Small tables, and the Nyström map run over in-memory links."""

import dataclasses

import numpy as np
from sklearn.metrics.pairwise import pairwise_kernels

from ppsvm_common.secure_svm.features.nystrom import kernel_features
from tests.support.secure_jobs import run_job


def rings(rows, columns=3, seed=0):
    """Standardised cells, with labels that no plane separates."""
    cells = np.random.default_rng(seed).normal(size=(rows, columns))
    cells = (cells - cells.mean(axis=0)) / cells.std(axis=0)
    radius = (cells[:, :2] ** 2).sum(axis=1)
    return cells, (radius > np.median(radius)).astype(int)


def exact_kernel(kernel, rows, others=None):
    settings = {"gamma": kernel.gamma, "degree": kernel.degree, "coef0": kernel.coef0}
    return pairwise_kernels(rows, others, metric=kernel.name, filter_params=True, **settings)


def mapped(cells, kernel, split="horizontal", parties=3, max_weights=10**6, log=None):
    """The coordinator's `SharedFeatures`, with the matrix put together from the parties' shares."""

    async def program(job):
        features = await kernel_features(job, kernel)
        await job.engine.role.announce(np.zeros(1), "end")  # A party holds small messages back until it waits.
        return features

    features, *held = run_job(program, cells, np.arange(len(cells)) % 2, split, parties, log, max_weights)
    total = sum(party.matrix.secret.share for party in held)
    # What the coordinator holds, less the parties' mask, must be the same secret.
    assert np.array_equal(features.matrix.secret.masking - held[0].matrix.secret.masking, total)
    return dataclasses.replace(features, matrix=total.view(np.int64) / 2.0**features.geometry.fraction_bits)


def scored_features(features, cells):
    """The features that the published model gives these rows, found with scikit-learn's kernels."""
    predictor = features.predictor(np.eye(features.matrix.shape[1]))
    return exact_kernel(predictor.kernel, cells, predictor.centres) @ predictor.coefficients + predictor.intercepts


def opened(log, party=0):
    return [(tag, array.tolist()) for at, _, tag, array in log if at == party and tag.startswith("open/")]
