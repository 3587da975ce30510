"""The flags of a party's commands. They stand apart from the code that runs them, so that `--help` is quick."""

from pathlib import Path

from ppsvm_common.cli.flags import (
    Parser,
    add_allow,
    add_column_lists,
    add_disclose,
    add_field,
    add_file_options,
    add_folder,
    add_with_id,
)
from ppsvm_common.study.config import DEFAULT_ID
from ppsvm_common.study.policy import Policy
from ppsvm_party.client.asking import DEFAULT_WAIT_SECONDS


def add_init(parser: Parser) -> None:
    add_folder(parser, "the party's new folder")
    parser.add_argument("--name", help="by which the study knows this party (default: the folder's name)")
    parser.add_argument("--table", type=Path, action="append", required=True, help="read in place (repeatable)")
    text = "where the coordinator dials this party (default: none; the party dials out and opens no port)"
    parser.add_argument("--address", metavar="HOST:PORT", help=text)
    parser.add_argument("--proxy", metavar="URL", help="dial out through this HTTP proxy (default: https_proxy)")
    parser.add_argument("--listen", metavar="HOST:PORT", help="such as 0.0.0.0:7443 (default: loopback, on that port)")
    add_allow(parser, "this party's")
    add_file_options(parser)
    add_field(parser, Policy, "dp_epsilon", "its privacy budget, for all jobs together; 0 refuses them", metavar="E")
    add_field(parser, Policy, "dp_delta", "the delta of that budget", metavar="D")


def add_join(parser: Parser) -> None:
    add_folder(parser)
    parser.add_argument("study", type=Path, metavar="STUDY", help="the study.toml that the coordinator sent")
    parser.add_argument("--fingerprint", help="as the other members have it (default: ask, after showing the terms)")


def add_show(parser: Parser) -> None:
    parser.add_argument("study", type=Path, metavar="DIR|STUDY", help="a member's folder, or a study.toml")


def add_renew(parser: Parser) -> None:
    add_folder(parser, "the member's folder")
    parser.add_argument("--address", metavar="HOST:PORT", help="where this member is dialled (default: as before)")


def add_serve(parser: Parser) -> None:
    add_folder(parser)
    parser.add_argument("--until-stdin-closes", action="store_true", help="stop when the starting program ends")


add_health = add_folder


def add_log(parser: Parser) -> None:
    add_folder(parser)
    parser.add_argument("--job", metavar="ID", help="show only this job")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--archive", type=Path, metavar="FILE", help="verify and show this rotated log instead")
    action.add_argument("--rotate", action="store_true", help="archive the log, and continue its chain in a new file")
    text = "after damage to the log, archive what is left, so that jobs can run again"
    action.add_argument("--acknowledge", action="store_true", help=text)


def add_budget(parser: Parser) -> None:
    add_folder(parser)
    text = "after damage to the ledger or the log, go on from the most that any record shows"
    parser.add_argument("--mend", action="store_true", help=text)
    text = "with --mend: at least this much was spent, for when no record is left to say so"
    parser.add_argument("--spent-epsilon", type=float, metavar="E", help=text)


def add_approve(parser: Parser) -> None:
    add_folder(parser)
    parser.add_argument("--job", metavar="ID", help="approve only if this job's release is the one that waits")
    parser.add_argument("--show", action="store_true", help="show what waits, and approve nothing")


def add_check(parser: Parser) -> None:
    add_folder(parser, "the coordinator's folder checks every party; a party's, its own files")
    add_disclose(parser)
    add_column_lists(parser.add_argument_group("columns, as they will be in train"))


def add_dictionary(parser: Parser) -> None:
    parser.add_argument("table", type=Path, metavar="TABLE", help="one table, in any format that ppsvm reads")
    parser.add_argument("--label", metavar="COL", help="the column to predict")
    parser.add_argument("--id", default=DEFAULT_ID, metavar="COL", help="never a feature (default: %(default)s)")
    parser.add_argument("--out", type=Path, metavar="FILE", help="a new file, such as dictionary.toml (default: print)")
    add_file_options(parser)


def add_models(parser: Parser) -> None:
    add_folder(parser, "the coordinator's folder, or a party's")


def add_model(parser: Parser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL|DIR", help="a model file, or a member's folder")
    parser.add_argument("--name", help="which of that member's models, by name or id (default: the latest)")


def add_predict(parser: Parser) -> None:
    add_model(parser)
    parser.add_argument("table", type=Path, metavar="TABLE", help="raw rows with the model's columns")
    parser.add_argument("--scores", type=Path, metavar="OUT.csv", help="write each row's prediction and score")
    add_with_id(parser)
    parser.add_argument("--id", metavar="COL", help="likewise, from this column (default: the model's id column)")
    add_file_options(parser)
    parser.add_argument("--study", type=Path, metavar="DIR", help="your member's folder, if MODEL is not in it")
    text = "a model, by file or name, that scores offline the rows that the study does not"
    parser.add_argument("--fallback", type=Path, metavar="MODEL", help=text)
    text = f"how long to wait for the study (default: {DEFAULT_WAIT_SECONDS:g})"
    parser.add_argument("--wait", type=float, metavar="SECONDS", help=text)
