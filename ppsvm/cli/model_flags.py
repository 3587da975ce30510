"""The flags of the commands that take a finished model."""

from pathlib import Path
from typing import get_args

from ppsvm.export import Format
from ppsvm_common.cli.flags import Parser, add_file_options
from ppsvm_party.cli.flags import add_model


def add_weights(parser: Parser) -> None:
    add_model(parser)
    parser.add_argument("--importance", action="store_true", help="rank whole columns for a linear model too")
    text = "measure the importance on these rows (default: rows made up from the model's own figures)"
    parser.add_argument("--rows", type=Path, metavar="TABLE", help=text)
    add_file_options(parser)


def add_report(parser: Parser) -> None:
    add_model(parser)
    parser.add_argument("--out", required=True, type=Path, metavar="FILE.html", help="the page to write")


def add_export(parser: Parser) -> None:
    add_model(parser)
    text = "onnx takes raw columns. libsvm takes encoded rows, and its scaling and labels go to FILE.json"
    parser.add_argument("--format", required=True, choices=get_args(Format), help=text)
    parser.add_argument("--out", required=True, type=Path, metavar="FILE", help="the file to write")
    text = "libsvm: also encode a raw table for svm-predict"
    parser.add_argument("--rows", nargs=2, type=Path, metavar=("TABLE", "OUT"), help=text)
    add_file_options(parser)
