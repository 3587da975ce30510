"""Tables for the benchmarks, read and encoded with pandas as a user of a plaintext library would."""

import gzip
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ppsvm_common.arrays import Floats, Indices


def frame(folder: Path, name: str, rows: int | None = None) -> pd.DataFrame:
    """`NAME.csv.gz` in a fixed shuffled order. A name such as `20000x32` stands for generated clusters."""
    if shape := re.fullmatch(r"(\d+)x(\d+)", name):
        cells, labels = clusters(int(shape[1]), int(shape[2]))
        return pd.DataFrame(cells.round(6)).add_prefix("x").assign(label=labels)
    table = pd.read_csv(folder / f"{name}.csv.gz", na_values="?", keep_default_na=False, low_memory=False)
    table = table.drop(columns=["id", "encounter_id", "patient_nbr"], errors="ignore")
    return table.sample(frac=1, random_state=0, ignore_index=True).iloc[:rows]


def fashion(folder: Path, rows: int) -> pd.DataFrame:
    """Fashion-MNIST, from its original files."""
    pixels, labels = (
        np.frombuffer(gzip.decompress((folder / f"train-{name}-ubyte.gz").read_bytes()), np.uint8, offset=header)
        for name, header in [("images-idx3", 16), ("labels-idx1", 8)]
    )
    return pd.DataFrame(pixels.reshape(-1, 784)[:rows]).add_prefix("x").copy().assign(label=labels[:rows])


def load(folder: Path, name: str, rows: int | None = None) -> tuple[Floats, NDArray[Any]]:
    """A table's encoded rows, and their labels."""
    table = frame(folder, name, rows)
    return encode(table.drop(columns="label")), table["label"].to_numpy()


def encode(table: pd.DataFrame, scored: pd.DataFrame | None = None) -> Floats:
    """Standardise the numbers, with the mean for a missing one. Each level with ten rows becomes a 0/1 column.

    With `scored`, encode those rows by this table's figures.
    """
    numbers, scored = table.select_dtypes("number"), table if scored is None else scored
    parts = [((scored[numbers.columns] - numbers.mean()) / numbers.std(ddof=0).replace(0, 1)).fillna(0)]
    for name, text in table.drop(columns=numbers.columns).items():
        parts += [scored[name] == level for level, rows in sorted(text.value_counts().items()) if rows >= 10]
    return np.ascontiguousarray(pd.concat(parts, axis=1).to_numpy(np.float64))


def factors(rows: int, hidden: int, columns: int) -> pd.DataFrame:
    """Columns that move together, being noisy mixtures of a few hidden ones, and a wavy boundary in two of those."""
    random = np.random.default_rng(0)
    causes = random.normal(size=(rows, hidden))
    cells = causes @ random.normal(size=(hidden, columns)) + 0.4 * random.normal(size=(rows, columns))
    return pd.DataFrame(cells).add_prefix("x").assign(label=np.sin(2.5 * causes[:, 0]) > 0.3 * causes[:, 1])


def clusters(rows: int, columns: int, count: int = 100, seed: int = 0) -> tuple[Floats, Indices]:
    """Gaussian clusters, each labelled by its centre's side of a random plane (after Musicant's NDC, 1998)."""
    random = np.random.default_rng(seed)
    centres = random.normal(size=(count, columns))
    sides = (centres @ random.normal(size=columns) > 0).astype(np.int64)
    cluster = random.integers(count, size=rows)
    table = centres[cluster] + random.normal(size=(rows, columns)) * random.uniform(0.5, 1.5, (count, columns))[cluster]
    return (table - table.mean(axis=0)) / table.std(axis=0), sides[cluster]
