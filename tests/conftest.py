import pytest

from tests.support.studies import LocalStudy, patients


@pytest.fixture(scope="session")
def hospitals(tmp_path_factory):
    """Three parties with whole rows, on real sockets."""
    study = LocalStudy(tmp_path_factory.mktemp("selection") / "study", patients(), auto_approve=True)
    with study.serving():
        yield study
