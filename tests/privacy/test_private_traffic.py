"""What crosses the wire in a default job. Each check is also shown to fail once its protection is switched off."""

import asyncio
from collections import defaultdict

import numpy as np
import pytest

from ppsvm_common.options import SvmOptions
from ppsvm_common.study.disclosures import UNINFORMATIVE, disclosed_by, traits_of
from ppsvm_coordinator.jobs import train
from ppsvm_coordinator.plan import Request
from ppsvm_coordinator.protocol.session import Watch
from tests.privacy.test_recorded_traffic import switch_off
from tests.privacy.test_views import is_uniform
from tests.support.private_studies import blobs
from tests.support.studies import ENDLESS, PARTITIONS, LocalStudy

# Every tag that may carry something other than uniform noise. Written out here, apart from the product's own table.
TO_A_PARTY = {
    *("job", "keys/all", "keys/relayed", "align/pooled", "align/positions", "sums/query", "sums/numbers", "model/file")
}
TO_THE_COORDINATOR = {
    *("description", "keys/own", "keys/encrypted", "align/rows", "align/pseudonyms", "align/labelled", "noisy/names")
}
SECRET_CELL = 1.23456789


def table(rows=1000):
    frame = blobs(rows).assign(ward=np.resize(["north", "south"], rows))
    frame.loc[0, ["x0", "ward", "label"]] = SECRET_CELL, "annex", "unheard-of"
    return frame


def recorded(folder, partition, kernel="linear", frame=None):
    """By party, way and tag, the arrays of a study's first job."""
    study = LocalStudy(folder, table() if frame is None else frame, partition, allow="model", dp_epsilon=ENDLESS)
    arrays = defaultdict(list)
    watch = Watch(observer=lambda party, way, tag, array: arrays[party, way, tag].append(array.ravel().copy()))
    with study.serving():
        asyncio.run(train(study.membership, Request(options=SvmOptions(kernel=kernel, solver="surrogate")), watch))
    return {key: np.concatenate(each) for key, each in arrays.items()}


def leaks(traffic, way, public):
    """The tags whose words are not uniform. A short array says too little alone, but a bare number has a plain top."""
    masked = [(tag, words) for (_, direction, tag), words in traffic.items() if direction == way and tag not in public]

    def bare(words):
        return words.dtype == np.uint64 and len(words) > 1 and (abs(words.view(np.int64)) < 2**48).all()

    return {tag for tag, words in masked if bare(words) or (len(words) > 2000 and not is_uniform([words[-50_000:]]))}


@pytest.fixture(scope="module", params=[*((name, "linear") for name in PARTITIONS), ("vertical", "rbf")], ids="-".join)
def job(request, tmp_path_factory):
    return *request.param, recorded(tmp_path_factory.mktemp("study"), *request.param)


def test_all_else_that_anybody_receives_is_masked(job):
    *_, traffic = job
    assert leaks(traffic, "received", TO_THE_COORDINATOR) == leaks(traffic, "sent", TO_A_PARTY) == set()


@pytest.mark.parametrize("partition", ["horizontal", "vertical"])
def test_the_coordinator_would_see_each_partys_sums_without_the_masks(tmp_path, monkeypatch, partition):
    switch_off(monkeypatch, "sum")
    found = leaks(recorded(tmp_path, partition), "received", TO_THE_COORDINATOR)
    assert {"noisy/level-counts", "noisy/magnitudes", "noisy/moments"} <= found
    assert "noisy/gradient" in found or partition == "vertical"  # There a party's part is a share.


def test_a_job_sends_only_its_entries_of_the_table_and_no_exact_figure(job):
    partition, kernel, traffic = job
    tags, listed = (
        {tag for _, _, tag in traffic},
        disclosed_by(traits_of(partition, "model", SvmOptions(kernel=kernel))),
    )
    assert tags <= set(listed).union(*UNINFORMATIVE.values())
    assert not [tag for tag in tags if tag.startswith(("open/", "summary/", "bound/", "labels/", "align/inputs"))]


def test_no_cell_and_no_rare_name_is_sent(job):
    seen = b"".join(words.tobytes() for words in job[-1].values())
    assert b'"north"' in seen and b'"k0"' in seen
    assert not [
        secret
        for secret in (b"unheard-of", b'"annex', b"1.23456789", np.float64(SECRET_CELL).tobytes())
        if secret in seen
    ]


def test_a_horizontal_partys_sums_do_not_grow_with_its_rows(tmp_path):
    few, many = (recorded(tmp_path / str(rows), "horizontal", frame=table(rows)) for rows in (1000, 8000))
    assert len(few["party-1", "received", "noisy/gradient"]) == len(many["party-1", "received", "noisy/gradient"])
    assert not [tag for _, _, tag in many if tag.startswith("shares/")]
