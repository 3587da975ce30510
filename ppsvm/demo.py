"""Three hospitals train one classifier, on a bundled public table."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ppsvm.api.model import TrainedModel
from ppsvm.api.study import Progress, fit, simulate
from ppsvm.frames import table_from
from ppsvm_common.arrays import Indices
from ppsvm_common.tables import Table, read_table

TABLE = Path(__file__).parent / "data" / "breast_cancer.csv"
CREDIT = "Breast Cancer Wisconsin (Diagnostic); Wolberg, Mangasarian and Street; UCI, CC BY 4.0"


@dataclass(frozen=True)
class Line:
    who: str
    rows: int
    accuracy: float
    seconds: float


def run_demo(progress: Progress) -> Iterator[Line]:
    """Each site alone, together in both modes, and pooled: all judged on the same held-out third of the rows."""
    whole = read_table(TABLE)
    held_out = np.arange(whole.rows) % 3 == 0
    training, test = np.flatnonzero(~held_out), _rows(whole, np.flatnonzero(held_out))
    sites = {f"party-{site + 1}": _rows(whole, training[site::3]) for site in range(3)}

    def line(who: str, model: TrainedModel) -> Line:
        assert model.header.run is not None  # Only a party's copy lacks it.
        return Line(who, model.header.summary.rows, model.score(test), model.header.run.seconds)

    with simulate(sites, "label", split="horizontal", allow="kernel", progress=progress) as study:
        for name, own in sites.items():
            yield line(f"{name} alone", fit(own, "label"))
        for disclose in "model", "kernel":
            yield line(f"together, --disclose {disclose}", study.train(disclose=disclose))
    yield line("pooled, no privacy", fit(_rows(whole, training), "label"))


def _rows(table: Table, rows: Indices) -> Table:
    return table_from({name: np.array(table.cells(name), object)[rows] for name in table.names})
