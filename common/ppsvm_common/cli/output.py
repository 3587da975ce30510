"""What commands print. Results go to standard output; notices and progress go to standard error."""

import argparse
import json
import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any, TextIO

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


def discard(stream: TextIO) -> None:
    """Send the rest of a stream nowhere once its reader has left, or Python would fail to flush it as it exits."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def write_aside(text: str) -> None:
    """Write to standard error. A job goes on though nobody reads its notices, since it may have spent budget."""
    if sys.stderr:
        try:
            print(text, end="", file=sys.stderr, flush=True)
        except BrokenPipeError:
            discard(sys.stderr)


def say(text: str) -> None:
    _clear_progress()
    write_aside(f"{printable(text)}\n")


def notify(notices: Iterable[str]) -> None:
    for notice in notices:
        say(f"note: {notice}")


def show_progress(stage: str, fraction: float) -> None:
    if sys.stderr and sys.stderr.isatty():
        done = round(_BAR * min(max(fraction, 0), 1))
        print(f"{_CLEAR_LINE}{stage:<26}[{'#' * done}{'.' * (_BAR - done)}]", end="", file=sys.stderr, flush=True)


def show_result(args: argparse.Namespace, result: Mapping[str, Any], lines: Iterable[str]) -> None:
    """Print one JSON object under `--json`, and otherwise the lines."""
    _clear_progress()
    print(json.dumps(result) if args.json else "\n".join(map(printable, lines)))


def _clear_progress() -> None:
    if sys.stderr and sys.stderr.isatty():
        print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)


def describe_figures(figures: Mapping[str, float]) -> str:
    """Word the figures that judge a model, to follow what they were measured on. Without any, return nothing."""
    return f": {', '.join(_FIGURES[name].format(value) for name, value in figures.items())}" if figures else ""
