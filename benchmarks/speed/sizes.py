"""What `--dry-run` foretells, beside the memory and the bytes that the job then takes. Each has fresh processes.

usage: python -m benchmarks.speed.sizes DATA_DIR [--only REGEX] > benchmarks/results/sizes.md
"""

import argparse
import multiprocessing
import os
import re
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd

import ppsvm
from benchmarks import tables
from benchmarks.processes import peak_megabytes, served

HEADING = """# Estimated and measured sizes

The output of `python -m benchmarks.speed.sizes DATA_DIR`. [performance.md](../../docs/performance.md#the-size-of-a-job)
explains it. Each cell is the estimate, then the measurement, and is bold where the estimate is off by over 30%.
Memory is a whole process's peak, and a party's is that of the largest."""
COLUMNS = ["party MB", "coordinator MB", "traffic MB"]

# A table, its split and parties, the job, and its options. With "listed", a dictionary has the levels and the classes.
FITTED = """
cod_rna horizontal 2 train
letter horizontal 2 train listed
200000x8 horizontal 2 train kernel=linear folds=40
magic_gamma/10000 vertical 3 train
50000x16 vertical 2 train kernel=linear
abalone vertical 2 train type=epsilon-svr
magic_gamma/3000 vertical 2 tune
200000x32 horizontal 2 train disclose=exact-model kernel=linear
magic_gamma horizontal 3 train disclose=exact-model
skin_segmentation/50000 horizontal 2 train disclose=exact-model
200000x32 vertical 3 train disclose=kernel kernel=linear
adult arbitrary 3 train disclose=kernel listed
"""
# No factor of the model was set from these.
UNSEEN = """
200000x16 horizontal 3 train
1000000x8 horizontal 2 train kernel=linear folds=20
covertype_100k horizontal 4 train listed
default_credit_guest horizontal 3 tune
diabetes_130_hospitals/30000 horizontal 3 train
german_numeric arbitrary 4 train folds=5
default_credit_guest/15000 vertical 2 train
mushroom vertical 3 train kernel=linear listed
cod_rna arbitrary 2 train kernel=linear holdout=0.2
300000x12 horizontal 3 describe
default_credit_guest vertical 3 describe
default_credit_guest/8000 vertical 2 evaluate
cod_rna_test horizontal 2 evaluate
default_credit_guest vertical 2 compare kernel=linear
cod_rna_test arbitrary 4 train disclose=exact-model kernel=linear
default_credit_guest horizontal 2 train disclose=exact-model
german_numeric vertical 3 train disclose=exact-model
40000x20 vertical 2 train disclose=exact-model kernel=linear folds=5
mushroom horizontal 2 train disclose=exact-model kernel=linear listed
covertype_100k/40000 arbitrary 3 train disclose=kernel listed
default_credit_guest horizontal 4 train disclose=kernel folds=3
400000x48 horizontal 3 train disclose=kernel kernel=linear
diabetes_130_hospitals/8000 vertical 2 train disclose=kernel
"""


def measure(data: Path, case: str) -> list[tuple[float, float]]:
    name, split, parties, job, *words = case.split()
    name, _, rows = name.partition("/")
    table = tables.frame(data, name, int(rows) if rows else None)
    pairs = (word.split("=") for word in words if word != "listed")
    options = {
        key: int(value) if value.isdecimal() else float(value) if value[0] == "0" else value for key, value in pairs
    }
    dictionary = _listing(table) if "listed" in words else None
    with served(table, split, int(parties), dictionary=dictionary, allow=options.get("disclose", "model")) as study:
        subject: Any = "party-1" if job == "compare" else None
        if job == "evaluate":
            subject = study.coordinator.parent / "own.ppsvm"
            ppsvm.fit(table[:2000], "label").save(subject)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as coordinator:
            forecast, peak, moved = coordinator.submit(_run, study.coordinator, job, subject, options).result()
        party = max(map(peak_megabytes, study.daemons)) * 2**20
    foretold = forecast.memory.pop("coordinator")
    return [(max(forecast.memory.values()), party), (foretold, peak), (forecast.bytes, moved)]


def _run(folder: Path, job: Any, subject: Any, options: dict[str, Any]) -> tuple[ppsvm.Forecast, float, int]:
    warnings.simplefilter("ignore", ppsvm.Notice)
    moved: list[int] = []
    study = ppsvm.Study(folder, moved=moved.append)
    subject = ppsvm.load_model(subject) if job == "evaluate" else subject
    forecast = study.dry_run(job, subject, **options)
    moved.clear()
    getattr(study, job)(*filter(None, [subject]), **options, **({"send_rows": True} if job == "evaluate" else {}))
    return forecast, peak_megabytes(os.getpid()) * 2**20, sum(moved)


def _listing(table: pd.DataFrame) -> dict[str, Any]:
    texts = table.drop(columns="label").select_dtypes(exclude="number")
    columns = {name: {"levels": sorted(cells.dropna().unique())} for name, cells in texts.items()}
    return {"label": "label", "columns": columns | {"label": {"classes": sorted(map(str, table["label"].unique()))}}}


def _cell(estimate: float, measured: float) -> str:
    text = " / ".join(f"{each / 1e6:,.0f}" if each >= 1e7 else f"{each / 1e6:.2g}" for each in (estimate, measured))
    return text if abs(estimate / measured - 1) <= 0.3 else f"**{text}**"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed.sizes", description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA_DIR", help="holds NAME.csv.gz for each table")
    parser.add_argument("--only", default="", metavar="REGEX", help="run the cases that match")
    args = parser.parse_args()
    warnings.simplefilter("ignore", ppsvm.Notice)
    print(HEADING)
    for title, cases in ("jobs that the model was not fitted to", UNSEEN), ("some that it was fitted to", FITTED):
        print(f"\n| {title} | {' | '.join(COLUMNS)} |\n|---|---|---|---|")
        for case in filter(re.compile(args.only).search, cases.strip().splitlines()):
            print(f"| {case} | {' | '.join(_cell(*pair) for pair in measure(args.data, case))} |", flush=True)


if __name__ == "__main__":
    main()
