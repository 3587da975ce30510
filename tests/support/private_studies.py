"""Enrolled studies under the default policy, on tables so easy that noise leaves a wide margin."""

import numpy as np
import pandas as pd

import ppsvm
from tests.support.enrolled import Enrolled

ROWS = 3000
LINEAR = ["--kernel", "linear"]


def blobs(rows=ROWS, seed=0, shares=(0.5, 0.5), apart=4.0, columns=4):
    """Class k lies along column k, with every two centres `apart` deviations from each other."""
    random = np.random.default_rng(seed)
    classes = random.permutation(np.searchsorted(np.cumsum(shares), (np.arange(rows) + 0.5) / rows))
    cells = random.normal(size=(rows, columns)) + apart / 2**0.5 * np.eye(columns)[classes]
    return pd.DataFrame(cells).add_prefix("x").assign(label=[f"k{each}" for each in classes])


def rings(rows=ROWS, seed=0):
    """A disc within a ring. No line gets 70% of them right."""
    random = np.random.default_rng(seed)
    outer, angles = np.arange(rows) % 2, random.uniform(0, 2 * np.pi, rows)
    cells = 3 * outer[:, None] * np.c_[np.cos(angles), np.sin(angles)] + 0.4 * random.normal(size=(rows, 2))
    return pd.DataFrame(cells).add_prefix("x").assign(label=np.where(outer, "ring", "disc"))


def enrol(root, frame, partition="horizontal", *flags, parties=2):
    """In an arbitrary study, each half of the rows has its columns dealt another way."""
    frame = frame.assign(id=[f"P{row}" for row in range(len(frame))])
    columns = list(frame.columns.drop("id"))
    if partition == "horizontal":
        parts = [frame.iloc[rows] for rows in np.array_split(range(len(frame)), parties)]
    elif partition == "vertical":
        parts = [frame[["id", *columns[at::parties]]] for at in range(parties)]
    else:
        halves = frame[: len(frame) // 2], frame[len(frame) // 2 :]
        parts = [
            [half[["id", *columns[(at + turn) % parties :: parties]]] for turn, half in enumerate(halves)]
            for at in range(parties)
        ]
    return Enrolled(root, {f"site-{at}": part for at, part in enumerate(parts)}, partition, *flags, allow=None)


def model_of(result):
    return ppsvm.load_model(result.json["model"])


def trained(study, *flags):
    """Serve the parties for one job."""
    with study.serving():
        return model_of(study.train(*flags))


def accuracy(model, frame):
    return np.mean(model.predict(frame.drop(columns="label")) == frame.label)


def notices(model):
    return " ".join(model.run.notices)
