"""A party answers without noise only in an exact-model job, and only what the landmarks need."""

import numpy as np
import pytest

from ppsvm_common.options import Kernel
from ppsvm_common.study.policy import Policy
from ppsvm_common.sums.queries import Charge, Clusters, Confusion, Features, Lengths, Magnitudes, Spread
from ppsvm_coordinator.protocol import landmarks as protocol
from tests.support.studies import LocalStudy, patients

WIDTH = 4  # Three columns, and the constant.
FEATURES = Features(kernel=Kernel(name="linear"), landmarks=np.zeros((0, WIDTH - 1)), projection=np.eye(WIDTH) / 2)
SPREAD = Spread(rho=None, radius=4, directions=np.eye(WIDTH))
CLUSTERS = Clusters(rho=None, radius=4, weights=np.ones((WIDTH, 1, 128)))
NOT_NEEDED = "a query that the landmarks do not need"


def consenting(folder):
    policy = Policy(allow="exact-model").model_dump()
    return LocalStudy(folder, patients(300)[["a", "c", "d", "label"]], parties=2, **policy)


@pytest.fixture
def study(tmp_path):
    study = consenting(tmp_path)
    with study.serving():
        yield study


def asking(queries, answered):
    async def ask(sums, *_, **_options):
        for query in queries:
            if isinstance(query, Features | Charge):
                await sums.tell(query)
            else:
                answered.append(await sums.total(query))
        await sums.total(SPREAD)
        raise AssertionError("the parties answered")

    return ask


@pytest.mark.parametrize("query", [SPREAD, CLUSTERS], ids=["spread", "clusters"])
def test_a_default_job_refuses_them_even_at_a_party_that_allows_exact_models(study, monkeypatch, query):
    monkeypatch.setattr("ppsvm_coordinator.private.purchase.find_population", asking([FEATURES, query], answered := []))
    refused = study.train()
    assert refused.code == 3 and "no charge pays for" in refused.err and not answered


@pytest.mark.parametrize(
    ("queries", "answers", "cause"),
    [
        ([], 0, NOT_NEEDED),
        ([FEATURES.model_copy(update={"projection": np.full((WIDTH, WIDTH), 0.5)})], 0, NOT_NEEDED),
        ([FEATURES.model_copy(update={"kernel": Kernel(name="rbf"), "landmarks": np.eye(WIDTH - 1)})], 0, NOT_NEEDED),
        ([FEATURES, FEATURES], 0, NOT_NEEDED),
        ([FEATURES, Charge(rho=1, purpose="model")], 0, NOT_NEEDED),
        ([FEATURES, SPREAD.model_copy(update={"rho": 1.0})], 0, NOT_NEEDED),
        ([FEATURES, Lengths(rho=None)], 0, NOT_NEEDED),
        ([FEATURES, Magnitudes(rho=None, columns=(0,))], 0, NOT_NEEDED),
        ([FEATURES, Confusion(rho=None, weights=np.ones((WIDTH, 1, 1)))], 0, NOT_NEEDED),
        ([FEATURES, SPREAD], 1, 'more of "landmarks/spread"'),
        ([FEATURES, *[CLUSTERS] * 6], 5, 'more of "landmarks/clusters"'),
    ],
)
def test_an_exact_job_answers_nothing_else_and_no_more(study, monkeypatch, queries, answers, cause):
    monkeypatch.setattr(protocol, "make_up_rows", asking(queries, answered := []))
    refused = study.train("--disclose", "exact-model")
    assert cause in refused.err and len(answered) == answers


def test_a_job_that_waits_for_approval_has_opened_no_sum(tmp_path, monkeypatch):
    study = consenting(tmp_path)
    with study.serving():
        assert study.train("--disclose", "exact-model", "--kernel", "linear").code == 0
    monkeypatch.setattr(protocol, "make_up_rows", asking([FEATURES, SPREAD], answered := []))
    study.write(0, study.read(0)[1:])
    with study.serving():
        refused = study.train("--disclose", "exact-model")
    assert refused.code == 3 and "approve" in refused.err and not answered
