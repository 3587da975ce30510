"""What commands print. Results go to standard output; notices and progress go to standard error."""

import argparse
import json
import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any, TextIO

from ppsvm_common.cli.progress import ProgressLine
from ppsvm_common.text import printable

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


_PROGRESS = ProgressLine(write_aside)
show_progress, expect_traffic, show_traffic = _PROGRESS.show, _PROGRESS.expect, _PROGRESS.moved


def say(text: str) -> None:
    _PROGRESS.clear()
    write_aside(f"{printable(text)}\n")


def notify(notices: Iterable[str]) -> None:
    for notice in notices:
        say(f"note: {notice}")


def show_result(args: argparse.Namespace, result: Mapping[str, Any], lines: Iterable[str]) -> None:
    """Print one JSON object under `--json`, and otherwise the lines."""
    _PROGRESS.clear(finished=True)
    print(json.dumps(result) if args.json else "\n".join(map(printable, lines)))


def describe_figures(figures: Mapping[str, float]) -> str:
    """Word the figures that judge a model, to follow what they were measured on. Without any, return nothing."""
    return f": {', '.join(_FIGURES[name].format(value) for name, value in figures.items())}" if figures else ""
