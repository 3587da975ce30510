import asyncio
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import load_wine
from sklearn.svm import SVC

import ppsvm
from ppsvm.event_loop import wait_for
from ppsvm_common.steps import Step
from tests.support.studies import LocalStudy, assert_scores_agree, encode_with_pandas, patients


def test_a_simulation_inside_a_running_event_loop(tmp_path):
    training, test = patients(), patients(100, seed=1)
    peer = SVC(C=3).fit(encode_with_pandas(training), training.label)

    async def notebook_cell():
        with ppsvm.simulate(training, "label", split="arbitrary", allow="kernel") as study:
            assert study.check(disclose="kernel").exit_code == 0
            exact = study.train(disclose="kernel", C=3)
            assert_scores_agree(
                exact.decision_function(test), peer.decision_function(encode_with_pandas(training, test))
            )
            # The table's one owner needs nobody's approval to disclose it again under other columns.
            assert study.train(disclose="kernel", kernel="linear", drop="a").header.summary.encoding.features == 9
            study.train(disclose="exact-model", kernel="linear").save(tmp_path / "on-shares")
            return study.folder

    assert not asyncio.run(notebook_cell()).exists()
    loaded = ppsvm.load_model(tmp_path / "on-shares")
    assert loaded.score(test) == np.mean(loaded.predict(test) == test.label) > 0.75


def test_a_study_from_its_folder(tmp_path):
    made, stages = LocalStudy(tmp_path, patients(), allow="model"), set()
    study = ppsvm.Study(made.coordinator, progress=lambda stage, _: stages.add(stage))
    with made.serving():
        model = study.tune(kernel="linear", C=[0.001, 1], folds=3, probability=True)
        with pytest.raises(ppsvm.Refused, match="party-"):
            study.train(disclose="kernel")
    assert {Step.ALIGN, Step.NOISY_SUMS, Step.PUBLISH} <= stages
    assert [candidate.C for candidate in model.grid.candidates] == [0.001, 1] and model.validation.folds == 3
    test = patients(100, seed=1)
    assert list(model.classes_[model.predict_proba(test).argmax(axis=1)]) == list(model.predict(test))
    with pytest.raises(ppsvm.Unreachable):
        study.train()


def test_pandas_polars_arrays_and_paths_give_one_model(tmp_path):
    frame = load_wine(as_frame=True).frame
    cells, labels = frame.drop(columns="target").to_numpy(), frame.target.to_numpy()
    frame.to_csv(tmp_path / "wine.csv", index=False)
    polars = pl.DataFrame({name: column.to_numpy() for name, column in frame.items()})
    options = {"tol": 1e-6, "class_weight": {0: 2}}
    standard = (cells - cells.mean(axis=0)) / cells.std(axis=0)
    peer = SVC(decision_function_shape="ovo", **options).fit(standard, labels)
    for data, label in (frame, "target"), (polars, "target"), (tmp_path / "wine.csv", "target"), (cells, labels):
        model = ppsvm.fit(data, label, **options)
        np.testing.assert_allclose(model.decision_function(data), peer.decision_function(standard), atol=1e-4)
        assert model.predict(cells).tolist() == peer.predict(standard).tolist()


def test_mistakes_are_named():
    frame = patients(60)
    with pytest.raises(TypeError, match="gama"):
        ppsvm.fit(frame, "label", gama=1)
    with pytest.raises(ppsvm.BadInput, match="C: Input should be greater than 0"):
        ppsvm.fit(frame, "label", C=-1)
    model = ppsvm.fit(frame, "label")
    with pytest.raises(ppsvm.BadInput, match="takes 7 columns"):
        model.predict(np.zeros((2, 3)))
    with pytest.raises(ppsvm.BadInput, match="probability"):
        model.predict_proba(frame)


def test_a_script_whose_jobs_fail_prints_nothing_of_its_own(tmp_path):
    patients(3000).to_csv(tmp_path / "table.csv", index=False)
    script = """
import ppsvm
with ppsvm.simulate("table.csv", "label", split="vertical") as study:
    for _ in range(10):
        try:
            study.train(disclose="kernel")
        except ppsvm.Refused:
            print("refused")
    study.train(kernel="linear", drop="ward")
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout, done.stderr) == (0, "refused\n" * 10, "")


def test_a_job_that_exits_leaves_the_loop_for_the_next():
    async def job():
        sys.exit(7)

    with pytest.raises(SystemExit, match="7"):
        wait_for(job())
    assert wait_for(asyncio.sleep(0, "next")) == "next"


def test_an_interrupt_cancels_the_job_and_waits_for_it():
    cleaned = threading.Event()

    async def job():
        try:
            await asyncio.sleep(0.05)
            os.kill(os.getpid(), signal.SIGINT)
            await asyncio.sleep(60)
        finally:
            time.sleep(0.05)
            cleaned.set()

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            wait_for(job())
    finally:
        signal.signal(signal.SIGINT, previous)
    assert cleaned.is_set()


def test_help_and_a_daemon_import_no_more_than_they_need():
    def imported(statement):
        code = f"import sys; {statement}; print(*sys.modules)"
        return set(subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split())

    for_help = imported("import ppsvm.cli; ppsvm.cli.PROGRAM.parser_for(['--help'])")
    assert "ppsvm.cli" in for_help and not for_help & {"numpy", "pydantic", "grpc"}
    for_flags = imported("import ppsvm.cli.flags, ppsvm_party.cli.flags")
    assert "pydantic" in for_flags and "numba" not in for_flags
    for_daemon = imported("import ppsvm_party.server.daemon")
    assert "grpc" in for_daemon and not for_daemon & {"sklearn", "pandas", "ppsvm_coordinator"}


def test_notices_are_warnings_at_the_users_line():
    frame = patients().assign(patient_id=np.arange(400))
    with pytest.warns(ppsvm.Notice) as caught:
        model = ppsvm.fit(frame, "label")
    assert "looks like an id" in str(caught[0].message) and caught[0].filename == __file__
    for score in model.predict, model.decision_function, model.score:
        with pytest.warns(ppsvm.Notice, match='400 in "ward"') as caught:
            score(frame.assign(ward=frame.ward.str.upper()))
        assert caught[0].filename == __file__
    with pytest.warns(ppsvm.Notice, match='no class for the labels "unwell"'):
        assert model.score(frame[3:].assign(label="unwell")) == 0


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("hours", [24, 1])
def test_durations_are_refused(frame, hours):
    stays = (np.arange(400) * hours).astype("timedelta64[h]").astype("timedelta64[us]")
    with pytest.raises(ppsvm.BadInput, match='"stay" holds times of day or durations'):
        ppsvm.fit(frame({"stay": stays, "label": np.arange(400) % 2}), "label")


def test_names_and_labels_may_be_numbers():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 4)))
    frame[3] = (frame[1] > 0).astype(float)
    plain, weighted = (ppsvm.fit(frame, 3, drop=[0], class_weight={0.0: 1, 1.0: weight}) for weight in (1, 50))
    assert [column.name for column in plain.header.summary.encoding.columns] == ["1", "2"]
    assert weighted.predict(frame).sum() > plain.predict(frame).sum()
    assert list(ppsvm.fit(patients(), "label", groups={"well": "good"}).classes_) == ["rest", "well"]


def test_a_model_takes_the_array_that_it_was_trained_on():
    rows = np.column_stack([np.arange(200), np.random.default_rng(0).normal(size=(200, 2))])
    model = ppsvm.fit(rows, rows[:, 1] > 0)
    np.testing.assert_array_equal(model.predict(rows), model.predict(rows[:, 1:]))
    with pytest.raises(ppsvm.BadInput, match=r"2 columns \(x2, x3\)"):
        model.predict(np.column_stack([rows, rows]))


def test_a_quantity_is_not_taken_for_classes():
    with pytest.raises(ppsvm.BadInput, match="--type epsilon-svr"):
        ppsvm.fit(patients().drop(columns="label"), "a")
