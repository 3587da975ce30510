import os

import pytest

from ppsvm.simulation import ports
from tests.support.studies import LocalStudy, patients


@pytest.fixture(scope="session", autouse=True)
def own_ports():
    """A fixture's study may idle for longer than its ports stay reserved, so each worker picks from its own range."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ports, "PORTS", range(9000 + worker, ports.PORTS.start, workers))  # Above those that tests name.
        yield


@pytest.fixture(scope="session")
def hospitals(tmp_path_factory):
    """Three parties with whole rows, on real sockets."""
    study = LocalStudy(tmp_path_factory.mktemp("selection") / "study", patients(), auto_approve=True)
    with study.serving():
        yield study
