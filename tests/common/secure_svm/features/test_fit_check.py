"""The check of the fit, against the same sums in floats with the exact kernel."""

import numpy as np
import pytest
from sklearn.svm import SVC
from sklearn.utils.class_weight import compute_sample_weight

from ppsvm_common.errors import Unsupported
from ppsvm_common.secure_svm.features import fit_check
from ppsvm_common.secure_svm.features.landmarks import checked_rows
from tests.support.feature_maps import exact_kernel
from tests.support.secure_jobs import train


def two_factors(rows, columns, label):
    random = np.random.default_rng(0)
    factors = random.normal(size=(rows, 2))
    cells = factors @ random.normal(size=(2, columns)) + random.normal(size=(rows, columns)) / 20
    return (cells - cells.mean(axis=0)) / cells.std(axis=0), label(*factors.T).astype(int)


def wavy(one, other):
    return np.sin(2.5 * one) > 0.3 * other


def gain_in_floats(trained, cells, labels, cost, class_weight):
    predictor, rows = trained.predictor, checked_rows(len(cells))
    first, second, kernel, centres = rows[::2], rows[1::2], predictor.kernel, predictor.centres
    signs = np.where(labels[:, None] == (np.unique(labels) if labels.max() > 1 else [1]), 1, -1)
    weights = compute_sample_weight(class_weight, labels)[:, None]
    slacks = weights * signs * np.clip(1 - signs * predictor.scores(cells), 0, 2)
    mapped = exact_kernel(kernel, cells[first], centres) @ np.linalg.solve(
        exact_kernel(kernel, centres), exact_kernel(kernel, centres, cells[second])
    )
    unmapped = (exact_kernel(kernel, cells[first], cells[second]) - mapped) / len(second)
    move, noise = unmapped @ slacks[second], unmapped * (-1) ** np.arange(len(second)) @ slacks[second]
    slope = np.sum(slacks[first] * move)
    bend, noise = (np.sum(weights[first] * each**2) for each in (move, noise))
    bend = max(bend - noise * (1 - len(first) / len(cells)), bend / 4) + slope / (2 * cost * len(cells))
    return slope**2 / bend / len(first) / min(2, signs.shape[1])


@pytest.mark.parametrize(
    ("split", "label", "cost", "class_weight"),
    [
        ("horizontal", wavy, 1.0, None),
        ("vertical", wavy, 0.02, None),
        ("arbitrary", lambda one, other: np.sin(2.5 * one) > 0.7, 1.0, "balanced"),
        ("horizontal", lambda one, other: np.digitize(np.sin(2.5 * one), [-0.5, 0.5]), 1.0, None),
    ],
    ids=["plain", "small C", "weighted", "three classes"],
)
def test_the_two_bits_bracket_the_gain(monkeypatch, split, label, cost, class_weight):
    """With 1,100 rows, each of 240 landmarks is a feature."""
    cells, labels = two_factors(1100, 60, label)

    def train_with(noted, refused):
        monkeypatch.setattr(fit_check, "NOTED_GAIN", noted)
        monkeypatch.setattr(fit_check, "REFUSED_GAIN", refused)
        return train(cells, labels, split, 2, max_weights=241, kernel="rbf", C=cost, class_weight=class_weight)

    unchecked = train_with(9, 9)
    gain = gain_in_floats(unchecked, cells, labels, cost, class_weight)
    assert not unchecked.notices and gain > 0.005
    assert "points more accurate" in train_with(0.85 * gain, 1.15 * gain).notices[0]


def test_a_pattern_that_the_map_misses_is_refused_before_any_weight_is_opened(monkeypatch):
    cells, labels = two_factors(2000, 100, wavy)
    log, options = [], {"max_weights": 250, "kernel": "rbf"}
    with pytest.raises(Unsupported, match="misses a pattern"):
        train(cells[:1000], labels[:1000], log=log, **options)
    assert "open/weights" not in {tag for _, _, tag, _ in log}

    monkeypatch.setattr(fit_check, "REFUSED_GAIN", 9)
    ours = train(cells[:1000], labels[:1000], **options).predictor.scores(cells[1000:])[:, 0] > 0
    assert (
        np.mean(ours == labels[1000:]) < SVC().fit(cells[:1000], labels[:1000]).score(cells[1000:], labels[1000:]) - 0.1
    )


def test_a_pattern_that_a_sample_shows_only_through_noise_is_refused():
    random = np.random.default_rng(0)
    factors = random.normal(size=(2100, 5))
    cells = factors @ random.normal(size=(5, 60)) + 0.3 * random.normal(size=(2100, 60))
    with pytest.raises(Unsupported, match="misses a pattern"):
        train(cells / cells.std(axis=0), wavy(*factors.T[:2]).astype(int), parties=2, max_weights=257, kernel="rbf")


@pytest.mark.parametrize("cost", [1e-6, 1.0, 100.0])
@pytest.mark.parametrize("label", [lambda one, other: one > other, lambda one, other: np.sin(1e4 * one) > 0])
def test_the_same_columns_pass_under_a_plain_or_a_random_label(label, cost):
    assert not train(*two_factors(400, 100, label), parties=2, max_weights=100, kernel="rbf", C=cost).notices
