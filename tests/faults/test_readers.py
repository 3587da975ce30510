"""Whatever bytes a reader is given, it returns something usable or raises BadInput."""

import asyncio
import contextlib
import copy
import io
import json
import zipfile

import numpy as np
import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from ppsvm_common.dictionary.entries import Dictionary
from ppsvm_common.errors import BadInput
from ppsvm_common.net import channel as channels
from ppsvm_common.net.channel import Channel, decode_envelope
from ppsvm_common.study.config import StudyConfig
from ppsvm_common.study.enrolment import Card
from ppsvm_common.study.identity import Identity
from ppsvm_common.study.model_file import Model
from ppsvm_party.config import PartyConfig
from ppsvm_protos import party_pb2 as wire
from tests.support.studies import patients, run

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=120)

VALUES = st.recursive(
    st.booleans() | st.integers(-2, 3) | st.integers() | st.floats() | st.text(max_size=6),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


@st.composite
def damaged(draw, raw):
    start = draw(st.integers(0, len(raw)))
    patch = draw(st.binary(max_size=4))
    return raw[:start] + patch + raw[start + draw(st.sampled_from([len(patch), len(patch), 0, 7, len(raw)])) :]


@st.composite
def edited(draw, record):
    """One value, at any depth, is replaced or removed."""
    record = copy.deepcopy(record)

    def places(node):
        for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
            yield node, key
            yield from places(node[key])

    found = list(places(record))
    node, key = found[draw(st.integers(0, len(found) - 1))]
    if draw(st.integers(0, 4)):
        node[key] = draw(VALUES)
    else:
        del node[key]
    return record


class Tape:
    """A link that keeps what is sent as bytes, and plays it back."""

    def __init__(self):
        self.messages = []

    async def send(self, envelope):
        self.messages.append(envelope.SerializeToString())

    async def receive(self):
        return decode_envelope(self.messages.pop(0) if self.messages else b"", "the peer")


@pytest.fixture(scope="module")
def small_tiles():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(channels, "TILE_BYTES", 24)
        yield


def recorded(array):
    asyncio.run(Channel(tape := Tape(), "the peer").send("tag", array))
    return tape


def played(tape, shape, dtype=np.uint64):
    return asyncio.run(Channel(tape, "the peer").receive("tag", shape, dtype))


@seeded
@given(
    arrays.arrays(
        st.sampled_from([np.uint8, np.uint32, np.uint64, np.int64, np.float64]),
        arrays.array_shapes(min_side=0, max_side=4),
    )
)
def test_any_array_survives_the_wire(small_tiles, array):
    received = played(recorded(array.T), array.T.shape, array.dtype.type)
    assert received.shape == array.T.shape and received.tobytes() == array.T.tobytes()


@seeded
@given(st.data())
def test_a_damaged_envelope_never_gives_another_shape(small_tiles, data):
    tape = recorded(np.arange(12, dtype=np.uint64).reshape(4, 3))
    at = data.draw(st.integers(0, len(tape.messages) - 1))
    tape.messages[at] = data.draw(damaged(tape.messages[at]))
    with contextlib.suppress(BadInput):
        assert played(tape, (range(9), 3)).shape == (4, 3)


@seeded
@given(st.lists(st.integers(0, 3), max_size=4).filter(lambda order: order != [0, 1, 2, 3]))
def test_tiles_that_are_lost_repeated_or_swapped_are_refused(small_tiles, order):
    tape = recorded(np.arange(12, dtype=np.uint64))
    tape.messages = [tape.messages[at] for at in order]
    with pytest.raises(BadInput, match="the peer broke the protocol"):
        played(tape, (12,))


@seeded
@given(st.lists(st.integers(9, 2**64 - 1), max_size=3))
def test_a_claimed_shape_takes_no_memory(shape):
    tape = Tape()
    asyncio.run(tape.send(wire.Envelope(tile=wire.Tile(tag="tag", element=wire.ELEMENT_UINT64, shape=shape))))
    with pytest.raises(BadInput, match="wrong shape"):
        played(tape, (range(9), range(9)))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    patients(60, classes=3).to_csv(folder / "table.csv", index=False)
    assert run("fit", folder / "table.csv", "--label", "label", "--model", folder / "model").code == 0
    return Model.load(folder / "model")


def repacked(model, **changes):
    buffer = io.BytesIO()
    np.savez(buffer, **dict(np.load(io.BytesIO(model.to_bytes()))) | changes)
    return buffer.getvalue()


def scores_or_refuses(raw):
    with contextlib.suppress(BadInput), np.errstate(all="ignore"):
        read = Model.from_bytes(raw, "the file")
        assert len(read.predictions(read.predictor.scores(np.ones((2, read.predictor.features))))) == 2


@seeded
@given(st.data())
def test_a_damaged_model_file_is_refused_or_unchanged(model, data):
    with contextlib.suppress(BadInput):
        read = Model.from_bytes(data.draw(damaged(model.to_bytes())), "the file")
        assert read.header == model.header
        for part in "coefficients", "intercepts", "centres", "class_sizes":
            np.testing.assert_array_equal(getattr(read.predictor, part), getattr(model.predictor, part))


@seeded
@given(st.data())
def test_a_model_with_any_header(model, data):
    header = json.dumps(data.draw(edited(model.header.model_dump(mode="json"))))
    scores_or_refuses(repacked(model, header=np.frombuffer(header.encode(), np.uint8)))


@seeded
@given(st.data())
def test_a_model_with_any_array(model, data):
    part = data.draw(st.sampled_from(["coefficients", "intercepts", "centres", "class_sizes"]))
    shapes = st.just(getattr(model.predictor, part).shape) | arrays.array_shapes(min_dims=0, min_side=0, max_side=3)
    dtype = data.draw(st.sampled_from(["<f8", ">f8", "<f4", "<f2", "<i8", "<i1", "<u8", "<c16", "?", "<U2", "O"]))
    scores_or_refuses(repacked(model, **{part: np.ones(data.draw(shapes), dtype)}))


def test_a_model_file_that_would_unpack_to_more_than_its_size_is_refused(model):
    buffer = io.BytesIO(model.to_bytes())
    with zipfile.ZipFile(buffer, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("centres.npy.more", bytes(1 << 22))
    with pytest.raises(BadInput, match="not a ppsvm model"):
        Model.from_bytes(buffer.getvalue(), "the file")


def member(name, **more):
    return {"name": name, "certificate": Identity.generate().certify(name), **more}


NORTH, SOUTH = member("north", address="north.example.org:7443"), member("south", address="[::1]:7443")
RECORDS = {
    PartyConfig: PartyConfig(
        scoring_tables=("new.csv",), columns={"a": {"name": "b", "factor": 2, "codes": {"1": "x"}}}
    ).model_dump(mode="json", exclude_none=True),
    Dictionary: {
        "label": "y",
        "columns": {"y": {"classes": {"a": [1], "b": []}}, "x": {"range": [0, 1], "missing": [9]}},
        "derived": {"z": {"bins": "x", "edges": [0.5]}, "w": {"ratio": ["x", "v"]}},
        "cohort": {"x": {"above": 0}},
    },
    Card: {"version": 1, "party": NORTH},
    StudyConfig: {
        "name": "heart",
        "partition": "horizontal",
        "label": "label",
        "label_groups": {"healthy": ["0"]},
        "coordinator": member("hub"),
        "parties": [NORTH, SOUTH],
    },
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("configs") / "file.toml"


@pytest.mark.parametrize("schema", RECORDS)
@seeded
@given(st.data())
def test_a_config_is_refused_by_name_or_reads_back_the_same(path, schema, data):
    record = RECORDS[schema]
    texts = damaged(tomli_w.dumps(record).encode()) | edited(record).map(lambda new: tomli_w.dumps(new).encode())
    path.write_bytes(data.draw(texts))
    try:
        read = schema.read_toml(path)
    except BadInput as error:
        assert str(path) in str(error)
    else:
        read.write_toml(path)
        assert schema.read_toml(path) == read


@pytest.mark.parametrize(
    "line",
    [
        "min_rows = true",
        "min_rows = 0",
        "min_row = 50",
        "min_rows_per_weight = false",
        "min_rows_per_weight = nan",
        'auto_approve = "on"',
        'allow = "all"',
        r'tables = ["a\u0000b"]',
        "version = 2",
        pytest.param("min_rows = " + "9" * 5000, id="endless number"),
        pytest.param("tables = " + "[" * 5000, id="endless list"),
    ],
)
def test_a_setting_that_means_nothing_is_refused(path, line):
    path.write_text(line)
    with pytest.raises(BadInput, match=f"{line.split()[0]}|not a TOML file"):
        PartyConfig.read_toml(path)
