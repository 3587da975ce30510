"""`min_rows_per_weight` counts the weights of all of a model's classifiers."""

import asyncio

import pytest

from ppsvm_common.options import SvmOptions
from ppsvm_coordinator.jobs import train
from ppsvm_coordinator.plan import Request
from ppsvm_coordinator.protocol.session import Watch
from tests.support.studies import LocalStudy, patients, rows_in_file_order


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    study = LocalStudy(tmp_path_factory.mktemp("weights"), patients(120, classes=4))
    with rows_in_file_order(), study.serving():
        yield study


def test_the_classifiers_on_shares_share_the_allowance(study):
    opened = []
    watch = Watch(observer=lambda _party, _way, tag, array: tag == "open/weights" and opened.append(array.shape))
    asyncio.run(train(study.membership, Request(options=SvmOptions(solver="surrogate")), watch))
    assert set(opened) == {(120 // 4 // 4, 4)}


@pytest.mark.parametrize("disclose", ["model", "kernel"])
def test_a_wide_linear_model_is_refused_before_the_kernel_is_touched(study, disclose):
    refused = study.train("--kernel", "linear", "--disclose", disclose)
    assert refused.code == 3
    assert "party-1, party-2, party-3, while pooling statistics" in refused.err and "min_rows_per_weight" in refused.err
