import numpy as np
import pytest

from ppsvm_common.data.encoding import Encoding, NumberColumn, TextColumn
from ppsvm_common.study.config import StudyConfig
from ppsvm_common.study.identity import Identity
from ppsvm_coordinator.private.figures import Figures, summary_of
from ppsvm_coordinator.private.population import Population


@pytest.fixture(scope="session")
def terms():
    def member(name, **more):
        return {"name": name, "certificate": Identity.generate().certify(name), **more}

    parties = [member(name, address=f"127.0.0.1:{port}") for name, port in (("north", 7443), ("south", 7444))]
    record = {"name": "heart", "partition": "horizontal", "label": "label", "coordinator": member("hub")}
    return StudyConfig.parse(record | {"parties": parties}, "the study")


@pytest.fixture
def figures(tmp_path, terms):
    """Of 10,000 rows. The features are age, two wards and dose."""
    columns = (
        NumberColumn(name="age", present=9000, mean=50, deviation=10),
        TextColumn(name="ward", counts={"east": 4000, "west": 6000}),
        NumberColumn(name="dose", present=10_000, mean=1, deviation=2),
    )
    summary = summary_of(Encoding(rows=10_000, scale="standard", columns=columns, clip=3), {"ill": 3000, "well": 7000})
    population = Population(np.array([0.4, 0.6]), np.arange(8.0).reshape(2, 4), np.diag([1.0, 2, 3, 4]))
    return Figures.of(tmp_path, "first", terms, 0.32, summary, population)
