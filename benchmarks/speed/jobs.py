"""Whole jobs among daemons over TLS, beside plaintext libraries on the pooled table."""

import json
import re
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import ppsvm
from benchmarks.optima import objective, objective_at, weights_of
from benchmarks.processes import Link, output_of, served
from benchmarks.speed.bench import (
    BOTH,
    INTELEX,
    LIBLINEAR,
    LIBSVM,
    SCORED_ROWS,
    Bench,
    Cases,
    Result,
    same_predictions,
    timed,
)

PEERS = Path(__file__).parent.parent / "peers"
ESTIMATORS = {"nu-svc": "NuSVC", "one-class": "OneClassSVM", "epsilon-svr": "SVR", "nu-svr": "NuSVR"}
MODES = {"private": "model", "shares": "exact-model", "kernel": "kernel"}  # By the first word of a group.
FAR, SLOW = Link(0.04), Link(0.04, 50e6)
LINKS = {FAR: "40 ms", SLOW: "50 Mbit/s and 40 ms"}
GROWTH = (2_000, 6_000, 20_000, 60_000, 200_000)


def cases(bench: Bench) -> Cases:
    def job(
        group: str,
        table: str,
        split: str,
        peers: tuple[str, ...],
        parties: int = 3,
        link: Link | None = None,
        **options: Any,
    ):
        title = [table, split, f"{parties} parties" if parties != 3 else "", LINKS.get(link, "")]
        title += [f"{name}={value}" for name, value in options.items()]
        options["disclose"] = MODES[group.partition(",")[0]]
        measure = partial(_job, bench, table, split, peers, parties, link, options)
        return f"{group}: {', '.join(filter(None, title))}", measure

    for table in "magic_gamma", "cod_rna", "adult":
        for split in "horizontal", "vertical", "arbitrary":
            yield job("kernel", table, split, BOTH)
    for table in "magic_gamma/500", "letter", "default_credit_guest", "covertype_100k/30000":
        yield job("kernel", table, "arbitrary", INTELEX)
    yield job("kernel", "diabetes_130_hospitals/10000", "vertical", INTELEX)
    if bench.fashion:
        yield job("kernel", "fashion/20000", "vertical", INTELEX)
    yield job("kernel", "colon_alon", "vertical", INTELEX, kernel="linear")
    yield job("kernel", "500000x32", "horizontal", (), kernel="linear")
    yield job("kernel", "500000x32", "vertical", (), kernel="linear")
    yield job("kernel", "50000x32", "vertical", (), kernel="linear")
    for options in {"kernel": "poly"}, {"kernel": "linear"}, {"type": "nu-svc"}, {"C": 0.01}, {"C": 100.0}:
        yield job("kernel", "magic_gamma", "arbitrary", INTELEX, **options)
    yield job("kernel", "abalone", "vertical", BOTH, type="epsilon-svr", C=1000.0)
    for parties in 2, 8, 16:
        yield job("kernel", "magic_gamma", "horizontal", INTELEX, parties)
    yield job("kernel", "magic_gamma", "horizontal", INTELEX, link=FAR)

    linear = partial(job, "shares, linear", peers=LIBLINEAR, kernel="linear")
    yield linear("20000x32", "horizontal", peers=("SPU", *LIBLINEAR) if bench.spu else LIBLINEAR)
    yield linear("20000x32", "vertical")
    yield linear("20000x32", "horizontal", link=FAR)
    for parties in 2, 8, 16:
        yield linear("20000x32", "horizontal", parties=parties)
    for cost in 0.01, 1000.0:
        yield linear("20000x32", "horizontal", C=cost)
    for table in "500000x32", "magic_gamma/500", "adult", "mushroom", "colon_alon":
        yield linear(table, "vertical")

    for table in "cod_rna", "magic_gamma", "adult", "magic_gamma/500":
        yield job("shares, RBF", table, "horizontal", LIBSVM)
    for table, split in ("cod_rna", "vertical"), ("magic_gamma", "arbitrary"):
        yield job("shares, RBF", table, split, LIBSVM)
    yield job("shares, RBF", "magic_gamma", "horizontal", LIBSVM, link=FAR)

    private = partial(job, "private, linear", peers=LIBLINEAR, kernel="linear")
    for table in "20000x32", "500000x32":
        yield private(table, "horizontal")
        yield private(table, "vertical")
    yield private("20000x32", "horizontal", link=FAR)
    for parties in 2, 8, 16:
        yield private("20000x32", "horizontal", parties=parties)
    for table in "magic_gamma/500", "adult":
        yield private(table, "vertical")

    for table in "cod_rna", "adult", "letter", "default_credit_guest", "covertype_100k/30000", "magic_gamma":
        yield job("private, RBF", table, "horizontal", INTELEX)
    for table in "diabetes_130_hospitals/10000", "skin_segmentation", "cod_rna_test", "magic_gamma/500":
        yield job("private, RBF", table, "horizontal", INTELEX)
    yield job("private, RBF", "cod_rna_test/100000", "horizontal", INTELEX, 64)
    for table, split in ("cod_rna", "vertical"), ("cod_rna", "arbitrary"), ("letter", "vertical"):
        yield job("private, RBF", table, split, INTELEX)
    for parties in 3, 8, 16:
        yield job("private, RBF", "covertype_100k/10000", "vertical", INTELEX, parties)
    for split in "horizontal", "vertical":
        yield job("private, RBF", "magic_gamma", split, INTELEX, link=SLOW)

    for rows in GROWTH:
        peers = BOTH if rows <= 60_000 else INTELEX
        yield job("kernel, by rows", f"cod_rna_test/{rows}", "horizontal", peers)
        yield job("shares, by rows", f"cod_rna_test/{rows}", "horizontal", INTELEX)
        yield job("private, by rows", f"cod_rna_test/{rows}", "horizontal", INTELEX)


def _job(
    bench: Bench,
    name: str,
    split: str,
    peers: tuple[str, ...],
    parties: int,
    link: Link | None,
    options: dict[str, Any],
) -> Result:
    """The seconds are those of a job by `ppsvm train`, repeated as a peer's are. One more runs through the API."""
    table, policy = bench.table(name), {"allow": options["disclose"]}
    if name == "colon_alon":  # A party's default refuses 2,000 weights from 62 rows.
        policy |= {"min_rows_per_weight": 0, "min_rows_per_total_weight": 0}
    with served(table, split, parties, link, **policy) as study:
        runs = [study.train(**options)]
        while sum(run["seconds"] for run in runs) < 2 and len(runs) < 3:
            runs.append(study.train(**options))
        best = min(runs, key=lambda run: run["seconds"])
        study.forget_figures()
        api, model = timed(lambda: ppsvm.Study(study.coordinator).train(**options), repeats=1)
        predictions = model.predict(table[:SCORED_ROWS].drop(columns="label"))
    figures = {"command": best["whole"], "API": api, "peak MB": best["peak"], "MB": best["bytes"] / 1e6}
    figures |= {"rounds": best["rounds"]} | ({"epsilon": best["privacy"]["epsilon"]} if model.privacy else {})
    result = Result(best["seconds"], figures=figures)

    parameters = {name: value for name, value in options.items() if name not in ("disclose", "type")}
    for peer in peers:
        if peer == "SPU":
            result.peers |= _spu(bench, name)
            continue
        theirs = bench.fitted(peer, ESTIMATORS.get(options.get("type", ""), "SVC"), name, **parameters)
        result.peers[peer] = theirs.seconds
        if options["disclose"] == "kernel":
            result.answer, result.agrees = same_predictions(predictions, theirs.predictions)
        elif peer == "LIBLINEAR" and not model.privacy:
            (rows, labels), cost = bench.encoded(name), options.get("C", 1)
            ours = objective(model.decision_function(table), weights_of(model), 2 * labels - 1, cost)
            excess = ours / objective_at(weights_of(theirs.model), rows, 2 * labels - 1, cost) - 1
            result.answer, result.agrees = f"objective {excess:+.3%}", bool(excess < 1e-3)
        else:
            labels = table["label"][:SCORED_ROWS]
            points = 100 * (np.mean(predictions == labels) - np.mean(theirs.predictions == labels))
            # Noise costs a small table, or one of many classes, a few points more.
            result.answer = f"training accuracy {points:+.1f} points"
            result.agrees = bool(
                points > (-6 if model.privacy and (len(table) < 1000 or len(model.classes_) > 2) else -2)
            )
    return result


def _spu(bench: Bench, name: str) -> dict[str, float]:
    """With two parties SPU has a cheaper truncation, which now and then is far off."""
    rows, labels = bench.encoded(name)
    best = bench.fitted("LIBLINEAR", "SVC", name, kernel="linear").model
    least, seconds = objective_at(weights_of(best), rows, 2 * labels - 1, 1), {}
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "table.npz"), cells=rows, signs=2.0 * labels - 1)
        for parties in 2, 3:
            output = output_of(bench.spu, PEERS / "spu_svm.py", Path(folder, "table.npz"), parties)
            peer = json.loads(re.findall(r'^\{"seconds.*', output, re.MULTILINE)[0])
            sent = int(re.findall(r"Link details: total send bytes (\d+)", output)[0])
            excess = objective_at(np.array(peer["weights"]), rows, 2 * labels - 1, 1) / least - 1
            seconds[f"SPU, {parties} parties, {sent / 1e6:.0f} MB each, objective {excess:+.2%},"] = peer["seconds"]
    return seconds
