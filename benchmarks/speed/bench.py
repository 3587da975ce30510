"""What the cases have in common: their tables, their peers, and the record of a measurement."""

import functools
import importlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import svm

from benchmarks import tables

SCORED_ROWS = 5000
BOTH, INTELEX, LIBSVM, LIBLINEAR = ("intelex", "LIBSVM"), ("intelex",), ("LIBSVM",), ("LIBLINEAR",)


@dataclass
class Result:
    seconds: float
    peers: dict[str, float] = field(default_factory=dict)  # Their seconds.
    answer: str = ""  # How ours compares with the first peer's.
    agrees: bool = True
    figures: dict[str, float] = field(default_factory=dict)


Cases = Iterator[tuple[str, Callable[[], Result]]]


class Fitted(NamedTuple):
    model: Any
    seconds: float
    scoring_seconds: float
    predictions: NDArray[Any]  # Of the first SCORED_ROWS rows.


def timed(work: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    """The least seconds of a few runs, and the last result. Work that takes over two seconds runs once."""
    seconds: list[float] = []
    while sum(seconds) < 2 and len(seconds) < repeats:
        started = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - started)
    return min(seconds), result


def same_predictions(ours: NDArray[Any], theirs: NDArray[Any]) -> tuple[str, bool]:
    if theirs.dtype.kind == "f":
        fraction = np.isclose(ours, theirs, 0.02, 0.02).mean()
        return f"{fraction:.2%} within 0.02", bool(fraction >= 0.998)
    fraction = np.mean(ours == theirs)
    return f"{fraction:.2%} same label", bool(fraction >= 0.998)


class Bench:
    def __init__(self, data: Path, fashion: Path | None, spu: Path | None, crypten: Path | None) -> None:
        self.data, self.fashion, self.spu, self.crypten = data, fashion, spu, crypten
        self.table = functools.lru_cache(2)(self._table)
        self.encoded = functools.lru_cache(2)(self._encoded)
        self.fitted = functools.cache(self._fitted)

    def _table(self, name: str) -> pd.DataFrame:
        """`name/rows` takes some of the rows."""
        name, _, rows = name.partition("/")
        if name == "fashion" and self.fashion:
            return tables.fashion(self.fashion, int(rows))
        table = tables.frame(self.data, name, int(rows) if rows else None)
        if name == "abalone":
            return table.astype({"label": float})
        return table.assign(label=np.unique(table["label"], return_inverse=True)[1])

    def _encoded(self, name: str) -> tuple[NDArray[Any], NDArray[Any]]:
        table = self.table(name)
        return tables.encode(table.drop(columns="label")), table["label"].to_numpy()

    def _fitted(self, library: str, estimator: str, table: str, **parameters: Any) -> Fitted:
        """A library's estimator on the pooled, encoded table."""
        module = importlib.import_module({"ppsvm": "ppsvm", "intelex": "sklearnex.svm"}.get(library, "sklearn.svm"))
        model = svm.LinearSVC(dual=False, C=parameters.get("C", 1.0), max_iter=100_000)
        if library != "LIBLINEAR":
            model = getattr(module, estimator)(**parameters)
        rows, targets = self.encoded(table)
        few = slice(3000 if library == "ppsvm" else 600)  # No side is timed while it loads its code.
        model.fit(rows[few], targets[few]).predict(rows[:1])
        seconds, _ = timed(lambda: model.fit(rows, targets))
        return Fitted(model, seconds, *timed(lambda: model.predict(rows[:SCORED_ROWS])))
