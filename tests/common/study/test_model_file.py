import dataclasses
import io
import json

import numpy as np
import pytest

import ppsvm
from ppsvm_common.errors import BadInput
from ppsvm_common.study.model_file import Model
from tests.support.studies import patients


@pytest.fixture(scope="module")
def model():
    return ppsvm.fit(patients(classes=4), "label", C=[1, 2], folds=2).model


def reopened(model, **changes):
    buffer = io.BytesIO()
    np.savez(buffer, **dict(np.load(io.BytesIO(model.to_bytes()))) | changes)
    return Model.from_bytes(buffer.getvalue(), "the file")


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("centres", "<f2"), ("centres", ">f8"), ("coefficients", "<f4"), ("intercepts", "<i8"), ("class_sizes", "<u8")],
)
def test_an_array_of_another_type_is_refused(model, name, dtype):
    array = getattr(model.predictor, name)
    np.testing.assert_array_equal(getattr(reopened(model, **{name: array}).predictor, name), array)
    with pytest.raises(BadInput, match="an array has the wrong type"):
        reopened(model, **{name: array.astype(dtype)})


def test_voting_that_does_not_fit_the_outputs_is_refused():
    model = ppsvm.fit(patients(classes=4), "label", kernel="linear").model
    damaged = dataclasses.replace(model, header=model.header.model_copy(update={"voting": "one-against-rest"}))
    with pytest.raises(BadInput, match="outputs do not fit"):
        reopened(damaged)


def test_the_first_releases_reason_for_a_skipped_candidate_is_read_in_plain_words(model):
    fields = model.header.model_dump(mode="json")
    fields["grid"]["candidates"][1]["skipped"] = "out of reach on shares"
    fields["run"]["notices"] = ["These were skipped: 1 out of reach on shares."]
    header = reopened(model, header=np.frombuffer(json.dumps(fields).encode(), np.uint8)).header
    assert header.grid.candidates[1].skipped == "trainable only with --disclose kernel"
    assert header.run.notices == ("These were skipped: 1 trainable only with --disclose kernel.",)
