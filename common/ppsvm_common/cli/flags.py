"""Flags that the commands of several roles share."""

import argparse
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from ppsvm_common.data.columns import COLUMN_LISTS
from ppsvm_common.errors import BadInput
from ppsvm_common.files import check_replaceable
from ppsvm_common.schema import Schema
from ppsvm_common.study.job import Mode
from ppsvm_common.study.policy import Policy
from ppsvm_common.study.writable import check_writable
from ppsvm_common.tables.options import NO_OPTIONS, DateOrder, FileOptions

Parser = argparse.ArgumentParser
FlagGroup = argparse._ActionsContainer  # A parser, or one of its groups.
Args = argparse.Namespace


def add_field(group: FlagGroup, schema: type[Schema], name: str, text: str, **how: Any) -> None:
    """Add the flag for a schema's field, with its choices or type. Left out, it is None, and the default applies."""
    field = schema.model_fields[name]
    if get_origin(field.annotation) is Literal:
        how = {"choices": get_args(field.annotation)} | how
    elif field.annotation in (int, float):
        how = {"type": field.annotation} | how
    if (default := field.default) is not None:
        text += f" (default: {default:g})" if isinstance(default, float) else f" (default: {default})"
    group.add_argument(f"--{name.replace('_', '-')}", help=text, **how)


def given(args: Args, names: Iterable[str]) -> dict[str, Any]:
    """Return those of these flags that the command has and that were not left out."""
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def add_folder(parser: Parser, text: str = "the party's folder") -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help=text)


def add_disclose(parser: Parser) -> None:
    text = (
        "model (default): only noisy sums, under each party's privacy budget. exact-model: exact figures and weights, "
        "which can show rows. kernel: also the Gram matrix and the labels, from which the coordinator can largely "
        "rebuild the table. Every party must allow either of the last two"
    )
    parser.add_argument("--disclose", choices=get_args(Mode), default="model", help=text)


def add_allow(parser: Parser, whose: str) -> None:
    text = (
        f"{whose} consent. model: only noisy results, under a privacy budget. exact-model: also exact results, which "
        "can show rows. kernel: also the Gram matrix, from which the coordinator can largely rebuild the table"
    )
    add_field(parser, Policy, "allow", text)


def add_column_lists(group: FlagGroup) -> None:
    for name, text in COLUMN_LISTS.items():
        group.add_argument(f"--{name}", action="extend", type=comma_list, default=[], metavar="COL,...", help=text)


def add_file_options(parser: Parser) -> None:
    group = parser.add_argument_group("the table's file, where it does not tell these itself")
    add_field(group, FileOptions, "separator", "one character, or tab", type=_separator, metavar="CHAR")
    add_field(group, FileOptions, "decimal", "the decimal mark", choices=[".", ","], metavar="MARK")
    add_field(group, FileOptions, "date_order", "of cells such as 01/02/2024", choices=get_args(DateOrder))
    add_field(group, FileOptions, "encoding", "such as windows-1250", metavar="NAME")
    add_field(group, FileOptions, "header_line", "the line of the columns' names; 0 for none", type=int, metavar="N")
    add_field(group, FileOptions, "data_line", "the line on which the rows start", type=int, metavar="N")
    add_field(group, FileOptions, "sheet", "of a workbook", metavar="NAME")
    add_field(group, FileOptions, "database", "where the query in a .sql file runs; never a password", metavar="URL")


def file_options(args: Args, otherwise: FileOptions = NO_OPTIONS) -> FileOptions:
    stated = {name: getattr(otherwise, name) for name in FileOptions.model_fields}
    return FileOptions.parse(stated | given(args, FileOptions.model_fields), "the flags")


def add_with_id(group: FlagGroup) -> None:
    group.add_argument("--with-id", action="store_true", help="start each line of the scores with the row's id")


def _separator(text: str) -> str:
    return "\t" if text in ("tab", "\\t") else text


def comma_list(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def check_outputs(outputs: list[Path | None], inputs: list[Path | None]) -> None:
    """Refuse, before any work, a result that would replace an input, another result, or that cannot be written."""
    # Where standard output goes to a file, that file is taken too.
    taken = [os.path.realpath(path) for path in [*inputs, "/dev/stdout", "/dev/stderr"] if path]
    for path in filter(None, outputs):
        check_replaceable(path)
        if (target := os.path.realpath(path)) in taken:
            raise BadInput(f"{path} is named twice, so writing it would lose a file.", "Choose another name.")
        if any(map(os.path.isfile, Path(target).parents)):
            raise BadInput(f"{path} lies under a file, not a folder.", "Choose another name.")
        check_writable(Path(target).parent, path)
        taken.append(target)
