"""The records that flags stand for."""

from pathlib import Path
from typing import Any

from ppsvm.api.options import Options, Settings
from ppsvm.api.study import Study
from ppsvm.column_roles import ColumnRoles, dictionary_from
from ppsvm.simulation.split import Split
from ppsvm_common.cli.flags import Args, comma_list, file_options, given
from ppsvm_common.cli.output import expect_traffic, notify, say, show_progress, show_traffic
from ppsvm_common.data.labels import LabelGroups
from ppsvm_common.errors import BadInput
from ppsvm_common.tables import Table, read_table

POLICY_FLAGS = ("min_rows", "min_rows_per_weight")
# Of a job, as it runs.
SHOWN: dict[str, Any] = {"progress": show_progress, "expected": expect_traffic, "moved": show_traffic, "delayed": say}


def study_in(folder: Path) -> Study:
    study = Study(folder, **SHOWN)
    notify(study.notices)
    return study


def roles_of(args: Args) -> ColumnRoles:
    groups: LabelGroups = {}
    for text in args.group:
        # A label such as <=50K holds an equals sign of its own.
        name, _, labels = text.partition("=") if text.partition("=")[0][-1:].isalnum() else ("", "", text)
        if (name or text) in groups:
            raise BadInput("two label groups have the same name.", "Rename one, or list their labels together.")
        groups[name or text] = tuple(comma_list(labels or text))
    return ColumnRoles.of(args.label, args.id, groups, dictionary_from(args.dictionary))


def table_of(args: Args, roles: ColumnRoles) -> Table:
    return read_table(args.table, file_options(args), known=[*roles.known, *getattr(args, "categorical", ())])


def settings_of(args: Args, *, tune: bool = False, validate: bool = False) -> Settings:
    secure = getattr(args, "disclose", None) in ("model", "exact-model")
    keywords = given(args, Options.__annotations__)
    if isinstance(keywords.get("parties"), int):  # How many a table is split among, and not which of them train.
        del keywords["parties"]
    return Settings.of(keywords, secure=secure, tune=tune, validate=validate)


def refuse(args: Args, names: list[str], why: str) -> None:
    """Refuse any of these flags, which do not apply."""
    for name in names:
        if getattr(args, name) not in (None, []) and getattr(args, name) is not False:
            raise BadInput(f"--{name.replace('_', '-')} {why}")


def split_of(args: Args, **policy: Any) -> Split:
    fields = {"partition": args.split, "policy": policy | given(args, POLICY_FLAGS)}
    return Split.parse(fields | given(args, ["parties", "seed", "addresses", "address"]), "the split flags")
