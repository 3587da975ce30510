"""Time every feature beside its peers in one run, check that the answers agree, and print Markdown tables."""

import argparse
import dataclasses
import itertools
import json
import re
import statistics
import sys
from pathlib import Path

from benchmarks import canary
from benchmarks.speed import estimators, jobs, large, parts, tuning
from benchmarks.speed.bench import Bench, Result

HEADING = """# Speed

The output of `python -m benchmarks`. [performance.md](../../docs/performance.md#method) explains the cases."""


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA_DIR", help="holds NAME.csv.gz for each table")
    parser.add_argument("--only", default="", metavar="REGEX", help="run the cases whose titles match")
    parser.add_argument("--fashion", type=Path, metavar="DIR", help="holds Fashion-MNIST's original files")
    parser.add_argument("--spu", type=Path, metavar="PYTHON", help="an interpreter that has spu 0.9.5")
    parser.add_argument("--crypten", type=Path, metavar="PYTHON", help="an interpreter that has crypten 0.4.1")
    parser.add_argument("--results", type=Path, metavar="FILE.json", help="add the results to this file")
    parser.add_argument("--plot", type=Path, metavar="FILE.png", help="draw time against rows")
    args = parser.parse_args()
    bench = Bench(args.data, args.fashion, args.spu, args.crypten)
    stored = json.loads(args.results.read_text()) if args.results and args.results.exists() else {}
    results = {}
    for title, measure in itertools.chain(
        *(module.cases(bench) for module in (estimators, jobs, large, tuning, parts, canary))
    ):
        if re.search(args.only, title):
            try:
                stored[title] = dataclasses.asdict(measure())
            except RuntimeError as error:
                stored[title] = dataclasses.asdict(Result(0, answer=str(error), agrees=False))
            print(title, _row(Result(**stored[title]), list(stored[title]["figures"])), file=sys.stderr, flush=True)
            if args.results:
                args.results.write_text(json.dumps(stored))
        if title in stored:
            results[title] = Result(**stored[title])
    _print_tables(results)
    if args.plot:
        from benchmarks.speed.plot import plot

        plot(results, args.plot)
    return not all(result.agrees for result in results.values())


def _print_tables(results: dict[str, Result]) -> None:
    print(HEADING)
    groups: dict[str, dict[str, Result]] = {}
    for title, result in results.items():
        group, _, case = title.partition(": ")
        groups.setdefault(group, {})[case] = result
    for group, cases in groups.items():
        figures = list(dict.fromkeys(name for result in cases.values() for name in result.figures))
        columns = [group, "seconds", "peer's seconds (ratio)", *figures, "answer"]
        print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
        for case, result in cases.items():
            print(f"| {case} {_row(result, figures)}")
        if group == "fit RBF":
            mean = statistics.geometric_mean(result.peers["intelex"] / result.seconds for result in cases.values())
            print(f"\nThe geometric mean against intelex is {mean:.1f}x.")


def _row(result: Result, figures: list[str]) -> str:
    peers = (
        f"{name} {_short(seconds)} ({_short(seconds / result.seconds)}x)" for name, seconds in result.peers.items()
    )
    shown = (_short(result.figures[name]) if name in result.figures else "" for name in figures)
    answer = result.answer if result.agrees else f"{result.answer} **differs**"
    cells = [_short(result.seconds), "; ".join(peers), *shown, answer]
    return f"| {' | '.join(cells)} |"


def _short(figure: float) -> str:
    return f"{figure:,.0f}" if figure >= 10 else f"{figure:#.2g}"


if __name__ == "__main__":
    sys.exit(main())
