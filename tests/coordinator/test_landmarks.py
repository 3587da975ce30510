"""The landmarks of exact-model jobs, in real studies whose policy is the default but for that consent."""

import asyncio
import contextlib

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

from ppsvm_common.options import SvmOptions
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.study.policy import Policy
from ppsvm_common.sums.exact import CLUSTER_ROUNDS, MAX_CLUSTERS, MAX_COVARIANCE_WIDTH
from ppsvm_coordinator.jobs import train
from ppsvm_coordinator.plan import Request
from ppsvm_coordinator.protocol.session import Watch
from tests.support.studies import PARTITIONS, LocalStudy, encode_with_pandas, patients


@contextlib.contextmanager
def serving(folder, frame, partition="horizontal", **policy):
    study = LocalStudy(folder, frame, partition, parties=2, **Policy(allow="exact-model", **policy).model_dump())
    with study.serving():
        yield study


def trained(study, **options):
    """The model's predictor, and every sum that the coordinator opened for its landmarks."""
    sums, request = [], Request(disclose="exact-model", options=SvmOptions(solver="surrogate", **options))
    outcome = asyncio.run(train(study.membership, request, Watch(opened=lambda _seen, total: sums.append(total))))
    return outcome.model.predictor, sums


def as_frame(cells, labels):
    return pd.DataFrame(cells).add_prefix("x").assign(label=np.where(labels, "yes", "no"))


@pytest.mark.parametrize("partition", PARTITIONS)
def test_columns_that_move_together_are_learnt_as_well_as_by_the_exact_kernel(tmp_path, partition):
    random = np.random.default_rng(0)
    hidden = random.normal(size=(4600, 2))
    cells = hidden @ random.normal(size=(2, 40)) + 0.05 * random.normal(size=(4600, 40))
    frame = as_frame(cells, np.sin(2.5 * hidden[:, 0]) > 0.3 * hidden[:, 1])
    known, unseen = frame[:600], frame[600:]
    with serving(tmp_path, known, partition) as study:
        predictor, _ = trained(study)
    rows = encode_with_pandas(known, unseen)
    exact = SVC().fit(encode_with_pandas(known), known.label).score(rows, unseen.label)
    assert np.mean((predictor.scores(rows)[:, 0] > 0) == (unseen.label == "yes")) > exact - 0.01


@pytest.mark.parametrize("partition", PARTITIONS)
def test_a_repeated_job_opens_the_same_sums_and_has_the_same_landmarks(tmp_path, partition):
    with serving(tmp_path, patients(300), partition) as study:
        (first, first_sums), (second, second_sums) = trained(study), trained(study)
    assert len(first_sums) == 1 + CLUSTER_ROUNDS
    assert all(np.array_equal(*pair) for pair in zip(first_sums, second_sums, strict=True))
    assert np.array_equal(first.centres, second.centres)


@pytest.mark.parametrize("partition", PARTITIONS)
@pytest.mark.parametrize(("min_rows", "far_rows", "found"), [(10, 9, False), (10, 10, True), (25, 24, False)])
def test_a_far_cluster_is_opened_and_has_landmarks_only_with_min_rows(tmp_path, partition, min_rows, far_rows, found):
    cells = np.random.default_rng(0).normal(size=(200, 4))
    cells[:far_rows] = 0.1 * cells[:far_rows] + 9
    frame = as_frame(cells, cells[:, 0] * cells[:, 1] > 0)
    with serving(tmp_path, frame, partition, min_rows=min_rows) as study:
        predictor, (spread, *rounds) = trained(study)
    constant = (spread[-1, -1] / len(frame)) ** 0.5
    for clusters in rounds:
        assert (clusters[-1, clusters.any(axis=0)] / constant > min_rows - 0.1).all()
    near = cdist(encode_with_pandas(frame)[:1], predictor.centres) < 1
    assert (near.mean() > far_rows / len(frame) / 2) == found


def test_no_landmark_is_a_row_even_where_whole_clusters_are_equal(tmp_path):
    cells = np.random.default_rng(0).integers(2, size=(400, 2))
    frame = as_frame(cells, cells[:, 0] != cells[:, 1])
    with serving(tmp_path, frame) as study:
        predictor, _ = trained(study)
    rows = encode_with_pandas(frame)
    assert cdist(rows, predictor.centres).min() > 1e-4
    assert ((predictor.scores(rows)[:, 0] > 0) == (frame.label == "yes")).all()


def test_a_sparse_column_has_landmarks_at_its_rare_value(tmp_path):
    cells = np.random.default_rng(0).normal(size=(800, 5))
    cells[:, 4] = np.arange(800) < 20
    frame = as_frame(cells, (cells[:, 0] > 0) != (cells[:, 4] > 0))
    with serving(tmp_path, frame, "vertical") as study:
        predictor, _ = trained(study)
    assert np.mean((predictor.scores(encode_with_pandas(frame))[:20, 0] > 0) == (frame.label[:20] == "yes")) >= 0.85


@pytest.mark.parametrize(("rows", "columns", "sums"), [(40, 3, 1), (60, MAX_COVARIANCE_WIDTH + 1, 0)])
def test_a_tiny_table_has_no_clusters_and_a_wide_one_no_covariance(tmp_path, rows, columns, sums):
    labels = np.arange(rows) % 2
    frame = as_frame(np.random.default_rng(0).normal(size=(rows, columns)) + 3 * labels[:, None], labels)
    with serving(tmp_path, frame) as study:
        predictor, opened = trained(study)
    assert len(opened) == sums
    assert np.mean((predictor.scores(encode_with_pandas(frame))[:, 0] > 0) == labels) > 0.9


def test_a_sharp_kernel_gets_a_notice_and_no_refusal(tmp_path):
    with serving(tmp_path, patients(200)) as study:
        result = study.train("--disclose", "exact-model", "--gamma", 5, "--folds", 2).json
    assert any("The feature map limits this model" in notice for notice in result["notices"])


def test_the_table_of_disclosures_allows_just_the_rounds_of_the_most_clusters():
    assert Disclosure.EXACT_CLUSTERS.most_elements({"map_inputs": 7}) == CLUSTER_ROUNDS * MAX_CLUSTERS * 7
