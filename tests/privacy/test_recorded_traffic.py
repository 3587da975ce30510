"""What crosses the wire in a `kernel` job. Each check is also shown to fail once its protection is switched off."""

import asyncio
from collections import defaultdict

import numpy as np
import pytest

from ppsvm_common.mpc.secure_sum import read_name
from ppsvm_common.net.prg import Prg
from ppsvm_common.options import SvmOptions
from ppsvm_coordinator.jobs import train
from ppsvm_coordinator.plan import Request
from ppsvm_coordinator.protocol.session import Watch
from ppsvm_party.protocol import align, gram, keys
from ppsvm_party.site import Site
from ppsvm_protos import party_pb2 as wire
from tests.support.studies import PARTITIONS, LocalStudy, patients

ROWS = 600
# Every tag that may carry something other than uniform noise, and why it is public.
TO_A_PARTY = {
    "job": "what is asked",
    "keys/all": "public keys",
    "keys/relayed": "ciphertext with a header",
    "align/pooled": "the row count",
    "align/positions": "where its own rows go",
    "summary/decoded": "whether the sketch was large enough",
    "summary/common": "common levels' hashes and counts",
    "summary/present": "pooled counts of cells",
    "summary/pooled": "the encoding",
    "bound/bits": "the bound",
    "model/file": "the classifier",
    "model/coefficients": "the coefficients of the rows that it labels",
}
TO_THE_COORDINATOR = {
    "description": "columns and policy",
    "keys/own": "a public key",
    "keys/encrypted": "ciphertext with a header",
    "align/rows": "row counts",
    "align/pseudonyms": "keyed hashes, sorted",
    "align/labelled": "who holds the label",
    "labels/targets": "the labels",
}


class Recording:
    """One linear job: its traffic, and for comparison each party's secrets."""

    def __init__(self, study, monkeypatch):
        self.arrays = defaultdict(list)
        self.secrets = {}
        masked_product = gram.GramShares.masked_product

        def spy(shares, party_end):
            self.secrets[study.study.party_names[party_end.index]] = (shares, party_end)
            return masked_product(shares, party_end)

        with monkeypatch.context() as patch:
            patch.setattr(gram.GramShares, "masked_product", spy)
            watch = Watch(observer=lambda party, way, tag, array: self.arrays[party, way, tag].append(array))
            request = Request(disclose="kernel", options=SvmOptions(kernel="linear"))
            asyncio.run(train(study.membership, request, watch))

    def masked(self, way, public):
        """The arrays that are supposed to be noise."""
        return {
            (party, tag): np.concatenate([array.ravel() for array in arrays])
            for (party, direction, tag), arrays in self.arrays.items()
            if direction == way and tag not in public and sum(array.size for array in arrays)
        }

    def cells(self, party):
        """A party's encoded cells within the pooled table, zero elsewhere."""
        shares, _ = self.secrets[party]
        table = np.zeros((ROWS, shares._plan.features))
        for block in shares._blocks:
            table[np.ix_(block.rows, block.features)] = block.values
        return table

    def probe(self):
        return next(iter(self.secrets.values()))[0]._plan.sketch.at(slice(None))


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
    """Contributions that are not uniform, or that follow some party's cells or some block of the Gram matrix."""
    leaks = {tag for (_, tag), words in recording.masked("received", TO_THE_COORDINATOR).items() if uneven(words)}
    tables = {party: recording.cells(party) for party in recording.secrets}
    blocks = [one @ (other.T @ recording.probe()) for one in tables.values() for other in tables.values()]
    for party in tables:
        if any(
            correlated(share, block) for share in recording.arrays[party, "received", "gram/share"] for block in blocks
        ):
            leaks.add("a Gram block")
        shares, _ = recording.secrets[party]
        own = shares._cells(slice(0, ROWS), shares._plan.shared.get(recording.secrets[party][1].index, []))
        for sent, (_, _, cells) in zip(recording.arrays[party, "received", "gram/cells"], own, strict=True):
            if correlated(sent, cells.view(np.int64).astype(float)):
                leaks.add("cells")
    return leaks


def leaks_to_parties(recording):
    """The same for what parties receive, once they have removed every mask that they know."""
    leaks = {tag for (_, tag), words in recording.masked("sent", TO_A_PARTY).items() if uneven(words)}
    for party, (shares, party_end) in recording.secrets.items():
        (received,) = recording.arrays[party, "sent", "gram/difference"]
        if received.size:
            bare = received - type(party_end.group_prg)(party_end.group_prg.key).draw("gram/cover", received.shape)
            own = shares._plan.shared[party_end.index]
            at = np.searchsorted(shares._plan.shared_features, own)
            bare[at] += type(party_end.dealer_prg)(party_end.dealer_prg.key).draw(
                "gram/mask", (len(own), bare.shape[1])
            )
            others = sum(recording.cells(other) for other in recording.secrets if other != party)
            if uneven(bare.ravel()) or correlated(bare, (others.T @ recording.probe())[shares._plan.shared_features]):
                leaks.add("the others' columns")
    return leaks


def common_words(first, second):
    words = [
        np.concatenate(
            [
                array[: len(array) // 8 * 8].view(np.uint64) if array.dtype == np.uint8 else array
                for way, public in (
                    ("sent", TO_A_PARTY),
                    ("received", TO_THE_COORDINATOR.keys() - {"align/pseudonyms"}),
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
    assert len(recording.masked("received", TO_THE_COORDINATOR)) >= 3 * 8
    assert leaks_to_coordinator(recording) == set()
    assert leaks_to_parties(recording) == set()


@pytest.mark.parametrize(
    ("partition", "streams", "leak"),
    [
        ("vertical", ["zero/"], "a Gram block"),
        ("horizontal", ["gram/cells"], "cells"),
        ("arbitrary", ["gram/cells"], "cells"),
        ("horizontal", ["sum/"], "summary/sketch"),
        ("horizontal", ["wide/"], "summary/sums"),
    ],
)
def test_the_coordinator_would_see_it_without_the_masks(studies, monkeypatch, partition, streams, leak):
    switch_off(monkeypatch, *streams)
    assert leak in leaks_to_coordinator(Recording(studies[partition], monkeypatch))


@pytest.mark.parametrize("partition", ["horizontal", "arbitrary"])
def test_a_party_would_see_it_without_the_dealt_masks(studies, monkeypatch, partition):
    switch_off(monkeypatch, "gram/mask")
    assert "the others' columns" in leaks_to_parties(Recording(studies[partition], monkeypatch))


@pytest.mark.parametrize("protected", [True, False])
def test_the_coordinator_cannot_remove_its_own_masks(studies, monkeypatch, protected):
    if not protected:
        switch_off(monkeypatch, "gram/cover")
    recording = Recording(studies["horizontal"], monkeypatch)
    opened = recording.arrays["party-1", "sent", "gram/difference"][0]
    for party in recording.secrets:
        key = recording.arrays[party, "sent", "keys/dealt"][0].tobytes()
        opened = opened + Prg(key).draw("gram/mask", opened.shape)
    probed = sum(map(recording.cells, recording.secrets)).T @ recording.probe()
    assert correlated(opened, probed) != protected


@pytest.mark.parametrize("protected", [True, False])
def test_the_relay_hides_the_parts_of_the_group_key(studies, monkeypatch, protected):
    parts, seal = [], keys.Relay.seal
    monkeypatch.setattr(keys.Relay, "seal", lambda relay, to, text: parts.append(text) or seal(relay, to, text))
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
    guessed = Site.open(study.parties[0]).tables[0].id_digests()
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
    names = sum(recording.arrays[party, "received", "summary/names"][0] for party in recording.secrets)
    assert set(map(read_name, names)) == {"north", "south", "east", "yes", "no", "fair", "good"}
