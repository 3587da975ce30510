"""What commands print. Results go to standard output; notices and progress go to standard error."""

import argparse
import json
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from ppsvm_common.text import printable

_CLEAR_LINE = "\r\033[K"
_BAR = 24
_FIGURES = {
    "accuracy": "accuracy {:.2%}",
    "balanced_accuracy": "balanced accuracy {:.2%}",
    "auc": "AUC {:.4f}",
    "rmse": "RMSE {:.6g}",
}


class Reported(Exception):
    """Ends a command that has printed its result, but has not succeeded."""

    def __init__(self, exit_code: int) -> None:
        self.exit_code = exit_code


def say(text: str) -> None:
    _clear_progress()
    print(printable(text), file=sys.stderr)


def notify(notices: Iterable[str]) -> None:
    for notice in notices:
        say(f"note: {notice}")


def show_progress(stage: str, fraction: float) -> None:
    if sys.stderr.isatty():
        done = round(_BAR * min(max(fraction, 0), 1))
        print(f"{_CLEAR_LINE}{stage:<26}[{'#' * done}{'.' * (_BAR - done)}]", end="", file=sys.stderr, flush=True)


def show_result(args: argparse.Namespace, result: Mapping[str, Any], lines: Iterable[str]) -> None:
    """Print one JSON object under `--json`, and otherwise the lines."""
    _clear_progress()
    print(json.dumps(result) if args.json else "\n".join(map(printable, lines)))


def _clear_progress() -> None:
    if sys.stderr.isatty():
        print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)


def describe_figures(figures: Mapping[str, float]) -> str:
    """Word the figures that judge a model, to follow what they were measured on. Without any, return nothing."""
    return f": {', '.join(_FIGURES[name].format(value) for name, value in figures.items())}" if figures else ""
