"""The command that describes a study's rows or one local table, and makes up a table like them."""

from dataclasses import replace
from pathlib import Path

from ppsvm.api.description import TableDescription
from ppsvm.api.options import Settings
from ppsvm.api.study import Study
from ppsvm.cli import records
from ppsvm.cli.privacy_text import show_forecast, state_cost
from ppsvm_common.cli.flags import Args, check_outputs, given
from ppsvm_common.cli.output import notify, show_result
from ppsvm_common.errors import BadInput
from ppsvm_common.study.job import Mode
from ppsvm_common.tables.options import FileOptions
from ppsvm_common.tables.writing import write_table
from ppsvm_coordinator.description.sample import MARK, check_rows

_SAMPLE_FILE = Path("made-up.csv")


def run_describe(args: Args) -> None:
    out = _sample_path(args)
    if not args.source.is_dir():
        description = _of_table(args)
    elif args.dry_run:
        study, disclose, settings = _study_of(args)
        show_forecast(args, study.forecast("describe", disclose, settings, again=args.again))
        return
    else:
        study, disclose, settings = _study_of(args)
        description = study.profile(disclose, settings, args.again, state_cost, for_sample=bool(args.sample))
    notify(description.notices)
    result = description.as_json()
    try:
        shown = description.lines(args.column)
    except BadInput as error:
        kept = " The description is stored, so to show it again costs nothing." * args.source.is_dir()
        raise replace(error, remedy=(error.remedy + kept).strip()) from None
    if not out:
        show_result(args, result, shown)
        return
    write_table(out, description.sample(args.sample, **given(args, ["seed"])), for_spreadsheet=True)
    lines = [
        f"Wrote {args.sample:,} made-up rows to {out}. Their ids start with {MARK}",
        "The label is unrelated to the columns, so they show whether a command runs, and not how good a model will be.",
    ]
    show_result(args, result | {"sample": str(out)}, shown + lines)


def _sample_path(args: Args) -> Path | None:
    if args.sample is None:
        records.refuse(args, ["out", "seed"], "needs --sample.")
        return None
    check_rows(args.sample)
    out: Path = args.out or _SAMPLE_FILE
    check_outputs([out], [args.source, args.dictionary])
    if out.suffix.lower() != ".csv":
        raise BadInput(f"A made-up table is written as CSV, and {out} is not named so.", "End its name with .csv.")
    # The coordinator does not know which files are the parties' tables.
    if out.exists() and out.stat().st_size:
        with out.open("rb") as file:
            if f"\n{MARK}".encode() not in file.readline(1 << 20)[-1:] + file.read(len(MARK)):
                raise BadInput(f"{out} exists, and is not a made-up table.", "Choose another name with --out.")
    return out


def _study_of(args: Args) -> tuple[Study, Mode, Settings]:
    unused = ["label", "group", "dictionary", *FileOptions.model_fields]
    records.refuse(args, unused, "is for a table. A study's own files settle it.")
    settings = records.settings_of(args)
    return records.study_in(args.source), args.disclose or "model", settings


def _of_table(args: Args) -> TableDescription:
    unused = ["disclose", "dp_epsilon", "parties", "again", "dry_run"]
    records.refuse(args, unused, "is for a study. A local table is described exactly.")
    roles, args.table = records.roles_of(args), args.source
    args.type = args.type or (None if roles.label else "one-class")
    return TableDescription.of_table(records.table_of(args, roles), roles, records.settings_of(args))
