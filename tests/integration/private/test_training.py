"""The default mode gives a good classifier, in real studies under the default policy."""

import numpy as np
import pytest

from tests.support.charges import assert_all_is_charged
from tests.support.private_studies import LINEAR, ROWS, accuracy, blobs, enrol, notices, rings, trained
from tests.support.studies import PARTITIONS

KERNELS = {
    "linear": (blobs, LINEAR),
    "rbf": (rings, []),
    "poly": (rings, ["--kernel", "poly", "--degree", 2, "--coef0", 1]),
}
FOUR = (0.25,) * 4


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("partition", PARTITIONS)
def test_two_classes(tmp_path, partition, kernel):
    table, flags = KERNELS[kernel]
    study = enrol(tmp_path, table(), partition)
    model = trained(study, *flags)
    assert (model.header.kernel.name, model.header.origin.disclose) == (kernel, "model")
    assert accuracy(model, table(seed=1)) > 0.9 and "weak" not in notices(model)
    privacy = model.privacy
    assert privacy.accuracy == pytest.approx(accuracy(model, table()), abs=6 * privacy.accuracy_noise + 0.01)
    assert privacy.baseline == pytest.approx(0.5, abs=0.05)
    assert_all_is_charged(study)


@pytest.mark.parametrize(
    ("partition", "kernel"),
    [
        ("horizontal", "linear"),
        ("horizontal", "rbf"),
        ("horizontal", "poly"),
        ("vertical", "rbf"),
        ("arbitrary", "linear"),
    ],
)
def test_four_classes(tmp_path, partition, kernel):
    model = trained(enrol(tmp_path, blobs(shares=FOUR, apart=6), partition), "--kernel", kernel)
    test = blobs(seed=1, shares=FOUR, apart=6)
    assert list(model.classes_) == ["k0", "k1", "k2", "k3"] and model.decision_function(test).shape == (ROWS, 4)
    assert accuracy(model, test) > 0.9


@pytest.mark.parametrize("partition", PARTITIONS)
def test_sixteen_parties(tmp_path, partition):
    study = enrol(tmp_path, blobs(columns=16), partition, parties=16)
    assert accuracy(trained(study, *LINEAR), blobs(seed=1, columns=16)) > 0.9
    assert_all_is_charged(study)


@pytest.mark.parametrize(("partition", "weight"), [("horizontal", "balanced"), ("vertical", "k1=9")])
def test_class_weights_raise_the_recall_of_a_rare_class(tmp_path, partition, weight):
    shape = {"shares": (0.9, 0.1), "apart": 1.5}
    study, rare = enrol(tmp_path, blobs(6000, **shape), partition), blobs(seed=1, **shape).query("label == 'k1'")
    plain, weighted = trained(study, *LINEAR), trained(study, *LINEAR, "--class-weight", weight)
    assert accuracy(weighted, rare) > max(0.55, accuracy(plain, rare) + 0.2)
    assert "weak" not in notices(weighted)


@pytest.mark.parametrize("partition", PARTITIONS)
def test_a_text_column_decides_and_its_rare_level_is_not_named(tmp_path, partition):
    def table(seed):
        frame = blobs(seed=seed, apart=0, columns=2)
        return frame.assign(ward=np.where(frame.label == "k0", np.resize(["north", "east"], ROWS), "south"))

    frame = table(0)
    frame.loc[0, "ward"] = "annex"
    model = trained(enrol(tmp_path, frame, partition), *LINEAR)
    (ward,) = (column for column in model.header.summary.encoding.columns if column.name == "ward")
    assert ward.counts == pytest.approx({"east": ROWS / 4, "north": ROWS / 4, "south": ROWS / 2}, abs=150)
    assert accuracy(model, table(1)) > 0.95


AWKWARD = {
    "missing cells": lambda frame: frame.assign(x0=frame.x0.where(frame.index % 5 > 0)),
    "a large offset": lambda frame: frame.assign(x0=frame.x0 + 2000, x1=frame.x1 * 1000 + 1e6),
    "unlike units": lambda frame: frame.assign(x0=frame.x0 * 1e-6, x1=frame.x1 * 1e9),
    "constant columns": lambda frame: frame.assign(x2=7.0, x3=0.0),
    "a wild cell": lambda frame: frame.assign(x0=frame.x0.where(frame.index > 0, 1e30)),
}


@pytest.mark.parametrize(("partition", "kernel"), [("horizontal", "rbf"), ("vertical", "linear")])
@pytest.mark.parametrize("change", AWKWARD)
def test_awkward_numbers(tmp_path, partition, kernel, change):
    model = trained(enrol(tmp_path, AWKWARD[change](blobs(apart=6)), partition), "--kernel", kernel)
    assert accuracy(model, AWKWARD[change](blobs(seed=1, apart=6))) > 0.9


@pytest.mark.parametrize(("partition", "kernel"), [("horizontal", "rbf"), ("vertical", "linear"), ("arbitrary", "rbf")])
def test_unscaled_columns(tmp_path, partition, kernel):
    def table(seed):
        frame = blobs(seed=seed)
        return frame.assign(x0=10 * frame.x0 + 50, x1=10 * frame.x1, x2=frame.x2 / 10)

    model = trained(enrol(tmp_path, table(0), partition), "--kernel", kernel, "--scale", "none")
    assert model.header.summary.encoding.scale == "none" and accuracy(model, table(1)) > 0.9


@pytest.mark.parametrize("partition", ["horizontal", "vertical"])
def test_label_groups(tmp_path, partition):
    study = enrol(tmp_path, blobs(shares=FOUR, apart=6), partition, "--group", "low=k0,k1")
    model, test = trained(study, *LINEAR), blobs(seed=1, shares=FOUR, apart=6)
    assert list(model.classes_) == ["low", "rest"] and "spelling" not in notices(model)
    assert accuracy(model, test.assign(label=np.where(test.label < "k2", "low", "rest"))) > 0.9


@pytest.mark.parametrize("partition", ["horizontal", "vertical"])
def test_classes_too_rare_to_name_are_left_out_aloud(tmp_path, partition):
    frame = blobs()
    frame.loc[::10, "label"] = [f"only{row}" for row in range(ROWS // 10)]
    model = trained(enrol(tmp_path, frame, partition), *LINEAR)
    assert list(model.classes_) == ["k0", "k1"] and "too rare to be named" in notices(model)
    assert accuracy(model, blobs(seed=1)) > 0.9


@pytest.mark.parametrize(("partition", "flags"), [("horizontal", []), ("vertical", LINEAR)])
def test_a_model_of_random_labels_says_that_it_is_weak(tmp_path, partition, flags):
    study = enrol(tmp_path, blobs(6000, shares=(0.7, 0.3), apart=0), partition)
    with study.serving():
        result = study.train(*flags)
    assert "The model is weak" in result.err and 'always predicting "k0"' in result.err
    assert result.json["noisy_accuracy"] < result.json["baseline"] + 0.03


def test_a_column_is_not_scaled_to_its_one_common_small_value(tmp_path):
    frame = blobs(apart=0)
    study = enrol(tmp_path, frame.assign(x0=frame.x0.where(frame.index % 2 > 0, 1e-5)))
    column = trained(study, *LINEAR).header.summary.encoding.columns[0]
    assert column.deviation == pytest.approx(0.5**0.5, rel=0.4)
    assert "moved" not in notices(trained(study, *LINEAR))


def test_a_tiny_c_is_judged_and_calibrated_on_shares(tmp_path):
    model = trained(enrol(tmp_path, blobs(), "vertical"), *LINEAR, "--C", 1e-10, "--probability")
    assert min(model.privacy.accuracy, model.validation.figures()["auc"], accuracy(model, blobs(seed=1))) > 0.85


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("gamma", [1e-9, 1e6])
def test_a_kernel_that_barely_varies_loses_no_class_on_shares(tmp_path, gamma):
    study = enrol(tmp_path, blobs(), "vertical")
    assert "classes are" not in notices(trained(study, "--gamma", gamma))
    assert list((study.coordinator / "figures").glob("*.npz"))


def test_a_weak_model_of_a_rare_class_points_to_class_weights(tmp_path):
    study = enrol(tmp_path, blobs(shares=(0.9, 0.1), apart=0))
    assert "--class-weight balanced" in notices(trained(study, *LINEAR))
