"""What crosses the wire in a `kernel` job. Each check is also shown to fail once its protection is switched off."""

import asyncio
from collections import defaultdict

import numpy as np
import pytest

from ppsvm_common.mpc.secure_sum import read_name
from ppsvm_common.net.prg import Prg
from ppsvm_common.options import SvmOptions
from ppsvm_common.steps import Step
from ppsvm_coordinator.jobs import train
from ppsvm_coordinator.plan import Request
from ppsvm_coordinator.protocol.session import Watch
from ppsvm_party.protocol import align, keys
from ppsvm_party.protocol import train as party_training
from ppsvm_party.protocol.gram import assemble_gram
from ppsvm_party.site import Site
from ppsvm_protos import party_pb2 as wire
from tests.support.studies import PARTITIONS, LocalStudy, patients

ROWS = 600
# Every tag that may carry something other than uniform noise. Written out here, apart from the product's own table.
TO_A_PARTY = {
    *("job", "keys/all", "keys/relayed", "align/pooled", "align/positions", "summary/decoded", "summary/common"),
    *("summary/present", "summary/pooled", "bound/bits", "model/file", "model/coefficients"),
}
TO_THE_COORDINATOR = {
    *("description", "keys/own", "keys/encrypted", "align/rows", "align/pseudonyms", "align/labelled"),
    "labels/targets",
}


class Recording:
    """One linear job: its traffic, and for comparison each party's cells."""

    def __init__(self, study, monkeypatch):
        self.arrays, self.by_step = defaultdict(list), defaultdict(list)
        self.blocks, steps = {}, []

        def spy(context, plan, local):
            self.plan, self.blocks[study.study.party_names[context.index]] = plan, local.blocks
            return assemble_gram(context, plan, local)

        def observe(party, way, tag, array):
            self.arrays[party, way, tag].append(array)
            self.by_step[steps[-1] if steps else None, party, way].append(array)

        with monkeypatch.context() as patch:
            patch.setattr(party_training, "assemble_gram", spy)
            request = Request(disclose="kernel", options=SvmOptions(kernel="linear"))
            asyncio.run(train(study.membership, request, Watch(lambda step, _: steps.append(step), observer=observe)))
        (self.gram_step,) = set(steps) & {Step.LOCAL_GRAM, Step.MASKED_PRODUCT}

    def masked(self, way, public):
        """The arrays that are supposed to be noise."""
        return {
            (party, tag): np.concatenate([array.ravel() for array in arrays])
            for (party, direction, tag), arrays in self.arrays.items()
            if direction == way and tag not in public and sum(array.size for array in arrays)
        }

    def cells(self, party):
        """A party's encoded cells within the pooled table, zero elsewhere."""
        table = np.zeros((ROWS, self.plan.features))
        for block in self.blocks[party]:
            table[np.ix_(block.rows, block.features)] = block.values
        return table

    def sketch(self):
        return self.plan.sketch.at(slice(None))

    def gram_shares(self, party):
        """What a party sent for the Gram matrix: its share of T, its cells in the shared columns, its share of Y."""
        words = np.concatenate(self.by_step[self.gram_step, party, "received"])
        width = self.plan.sketch.width
        t, cells, y = np.split(words, [len(self.plan.joint) * width, len(words) - ROWS * width])
        return t.reshape(-1, width), cells, y.reshape(-1, width)


def uneven(words):
    """Whether the bits are further from fair coins than six standard deviations, at any place in a word."""
    bits = np.unpackbits(words.view(np.uint8).reshape(len(words), -1), axis=1).astype(float)
    # A small signed number has fair top bits, but they all equal its sign.
    changes = abs(np.diff(bits, axis=1))
    return max(abs(part.mean(axis=0) - 0.5).max() for part in (bits, changes)) > 3 / np.sqrt(len(words))


def correlated(ring, truth):
    first, second = ring.view(np.int64).astype(float).ravel(), truth.ravel()
    return second.std() > 0 and abs(np.corrcoef(first, second)[0, 1]) > 6 / np.sqrt(len(first))


def leaks_to_coordinator(recording):
    """Shares that are not uniform, or that follow a party's cells, the table's sketch or a Gram block."""
    leaks = {tag for (_, tag), words in recording.masked("received", TO_THE_COORDINATOR).items() if uneven(words)}
    shared, sketch = recording.plan.joint, recording.sketch()
    tables = {party: recording.cells(party) for party in recording.blocks}
    blocks = [one @ (other.T @ sketch) for one in tables.values() for other in tables.values()]
    for party in tables:
        _, sent, y = recording.gram_shares(party)
        if any(correlated(y, block) for block in blocks):
            leaks.add("a Gram block")
        own = [block.values[:, np.isin(block.features, shared)].ravel() for block in recording.blocks[party]]
        if len(shared) and correlated(sent, np.concatenate(own)):
            leaks.add("cells")
    total = sum(recording.gram_shares(party)[0] for party in tables)
    if len(shared) and correlated(total, (sum(tables.values()).T @ sketch)[shared]):
        leaks.add("the sketch of the table")
    return leaks


def leaks_to_parties(recording):
    leaks = {tag for (_, tag), words in recording.masked("sent", TO_A_PARTY).items() if uneven(words)}
    return leaks | {
        "the Gram step" for party in recording.blocks if recording.by_step[recording.gram_step, party, "sent"]
    }


def common_words(first, second):
    words = [
        np.concatenate(
            [
                array[: len(array) // 8 * 8].view(np.uint64) if array.dtype == np.uint8 else array
                for way, public in (
                    ("sent", TO_A_PARTY),
                    ("received", TO_THE_COORDINATOR - {"align/pseudonyms"}),
                )
                for array in recording.masked(way, public).values()
            ]
        )
        for recording in (first, second)
    ]
    return len(np.intersect1d(*words))


def switch_off(monkeypatch, *streams):
    """Make those streams of masks all zeros, at every member, so that the job still completes."""
    draw = Prg.draw

    def weakened(masks, stream, shape):
        return np.zeros(shape, np.uint64) if stream.startswith(streams) else draw(masks, stream, shape)

    monkeypatch.setattr(Prg, "draw", weakened)


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    made = {name: LocalStudy(tmp_path_factory.mktemp(name), patients(ROWS), name) for name in PARTITIONS}
    with made["horizontal"].serving(), made["vertical"].serving(), made["arbitrary"].serving():
        yield made


@pytest.mark.parametrize("partition", PARTITIONS)
def test_nobody_sees_another_members_data(studies, partition, monkeypatch):
    recording = Recording(studies[partition], monkeypatch)
    assert len(recording.masked("received", TO_THE_COORDINATOR)) >= 3 * 6
    assert leaks_to_coordinator(recording) == set()
    assert leaks_to_parties(recording) == set()


@pytest.mark.parametrize(
    ("partition", "streams", "leak"),
    [
        ("vertical", ["sum/"], "a Gram block"),
        ("horizontal", ["shares/mask"], "cells"),
        ("arbitrary", ["shares/mask"], "cells"),
        ("horizontal", ["shares/mask"], "the sketch of the table"),
        ("horizontal", ["sum"], "summary/sketch"),
        ("horizontal", ["sum"], "summary/sums"),
    ],
)
def test_the_coordinator_would_see_it_without_the_masks(studies, monkeypatch, partition, streams, leak):
    switch_off(monkeypatch, *streams)
    assert leak in leaks_to_coordinator(Recording(studies[partition], monkeypatch))


def test_a_party_would_see_the_solution_without_the_dealers_masks(studies, monkeypatch):
    switch_off(monkeypatch, "shares/dealt")
    request, dealt = Request(disclose="kernel", options=SvmOptions(kernel="linear")), []
    watch = Watch(observer=lambda _party, _way, tag, array: tag == "shares/dealt" and dealt.append(array))
    asyncio.run(train(studies["vertical"].membership, request, watch))
    # Bare fixed-point numbers keep clear of the ring's top two bits. Each uniform one does so with chance 1/2.
    (bare,) = dealt
    assert (abs(bare.view(np.int64)) < 2**62).all()
    monkeypatch.undo()
    for _ in range(2):
        asyncio.run(train(studies["vertical"].membership, request, watch))
    assert bare.size > 20 and not (abs(np.concatenate(dealt[1:]).view(np.int64)) < 2**62).all()


@pytest.mark.parametrize("protected", [True, False])
def test_the_relay_hides_the_parts_of_the_group_key(studies, monkeypatch, protected):
    parts, seal = [], keys.Relay.encrypt
    monkeypatch.setattr(keys.Relay, "encrypt", lambda relay, to, text: parts.append(text) or seal(relay, to, text))
    if not protected:

        class Clear:
            def __init__(self, _key):
                self.encrypt = self.decrypt = lambda _nonce, text, _data: text

        monkeypatch.setattr(keys, "AESGCM", Clear)
    recording = Recording(studies["horizontal"], monkeypatch)
    seen = b"".join(array.tobytes() for arrays in recording.arrays.values() for array in arrays)
    assert len(wire.KeyRound.FromString(recording.arrays["party-1", "sent", "keys/relayed"][0].tobytes()).relayed) == 2
    assert [part in seen for part in parts] == [not protected] * 6


@pytest.mark.parametrize("protected", [True, False])
def test_two_runs_share_no_mask_and_no_pseudonym(studies, monkeypatch, protected):
    if not protected:
        derive = keys._derive
        monkeypatch.setattr(keys, "_derive", lambda *args: bytes(32) if args[2] == "group" else derive(*args))
    first, second = (Recording(studies["arbitrary"], monkeypatch) for _ in range(2))
    assert (common_words(first, second) == 0) == protected


@pytest.mark.parametrize("protected", [True, False])
def test_the_coordinator_cannot_test_a_guessed_id(studies, monkeypatch, protected):
    if not protected:
        monkeypatch.setattr(align, "pseudonymise", lambda digests, _key: digests)
    study = studies["vertical"]
    seen = Recording(study, monkeypatch).arrays["party-2", "received", "align/pseudonyms"][0]
    guessed = Site.open(study.parties[0]).tables[0].id_digests
    assert np.isin(guessed, seen).any() != protected


def test_positions_say_nothing_of_the_order_of_pseudonyms_or_of_files(studies, monkeypatch):
    recording = Recording(studies["vertical"], monkeypatch)
    assert not correlated(recording.arrays["party-1", "sent", "align/positions"][0], np.arange(ROWS))
    study = studies["horizontal"]
    seen = Recording(study, monkeypatch).arrays["party-1", "received", "labels/targets"][0]
    in_file_order = (study.read(0).label == "good").to_numpy(float)
    assert seen.sum() == in_file_order.sum()
    assert not correlated(seen.astype(np.int64), in_file_order)


def test_a_rare_level_is_never_named(studies, monkeypatch):
    recording = Recording(studies["horizontal"], monkeypatch)
    seen = b"".join(array.tobytes() for arrays in recording.arrays.values() for array in arrays)
    assert b"north" in seen and b"annex" not in seen
    names = sum(recording.arrays[party, "received", "summary/names"][0] for party in recording.blocks)
    assert set(map(read_name, names)) == {"north", "south", "east", "True", "False", "fair", "good"}
