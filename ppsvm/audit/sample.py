"""The rows that an audit trains on, and the outsiders that it keeps back."""

from dataclasses import dataclass

import numpy as np

from ppsvm.api.local_fit import pose
from ppsvm.column_roles import ColumnRoles
from ppsvm.frames import table_from
from ppsvm.simulation.split import Split
from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.data.columns import ColumnOptions, job_dictionary
from ppsvm_common.data.encoding import Encoding
from ppsvm_common.data.labels import class_cells
from ppsvm_common.dictionary.entries import Dictionary, Entry
from ppsvm_common.dictionary.reading import ReadTable
from ppsvm_common.errors import BadInput
from ppsvm_common.options import SvmOptions
from ppsvm_common.tables import Categories, Table
from ppsvm_common.text import quoted

_OUTSIDERS_PER_MEMBER = 1 / 4
_FEWEST_ROWS = 50
_MOST_ROWS, _MOST_FEATURES, _MOST_PARTIES = 4_000, 4_000, 16


@dataclass(frozen=True)
class Sample:
    members: Table  # The training rows, as they were read, shuffled and without ids.
    candidates: Table  # The members, then the outsiders.
    roles: ColumnRoles  # With each column's kind settled on the whole table.
    encoding: Encoding
    rows: Floats  # The members, encoded.
    label: str
    classes: Indices  # The members'.
    outsider_rows: Floats
    notices: list[str]


def draw(
    table: Table, roles: ColumnRoles, how: Split, options: SvmOptions, columns: ColumnOptions, most: int
) -> Sample:
    """Draw `most` training rows at most, and more only to keep a rare class above min_rows."""
    if how.parties > _MOST_PARTIES or most > _MOST_ROWS:
        raise BadInput(f"an audit takes at most --parties {_MOST_PARTIES} and --rows {_MOST_ROWS}.")
    if roles.label is None:
        raise BadInput("an audit needs --label.")
    read = roles.read(table)
    planned, notices = roles.plan(read, columns)
    roles.check_label(read, options)
    table = read.table.with_entries(job_dictionary(read.table.dictionary, planned).columns)
    min_rows = how.policy.min_rows
    if min(table.rows, most) < _FEWEST_ROWS:
        raise BadInput(f"an audit needs at least {_FEWEST_ROWS} rows, and has {min(table.rows, most)}.")
    cells = class_cells(table, roles.label, roles.label_groups)
    members, outsiders = _pick(np.unique(cells.levels, return_inverse=True)[1][cells.codes], most, min_rows, how.seed)

    kept = []
    for column in planned:
        if column.kind == "text":
            enough = (table.categories(column.header).codes[members] >= 0).sum() > min_rows
        else:
            enough = np.isfinite(table.numbers(column.header)[members]).sum() > min_rows
        if enough:
            kept.append(column)
        else:
            notices.append(f"Column {quoted(column.name)} has too few cells in the audited rows, and is left out.")
    label, picked = roles.label, np.concatenate([members, outsiders])
    drawn = {column.header: _cells(table, column.header, picked) for column in kept}
    drawn[label] = _levels(table.labels(label), picked)
    entries = {column.header: _plain_entry(table.entry(column.header)) for column in kept}
    entries[label] = Entry(kind="category", levels=dict.fromkeys(table.entry(label).level_names, ()) or None)
    dictionary = Dictionary(columns=entries, positive=read.declared.positive)
    roles = ColumnRoles(label=label, label_groups=roles.label_groups, id_column=roles.id_column, dictionary=dictionary)
    candidates = ReadTable(table_from(drawn), dictionary)
    member_table = ReadTable(candidates.raw.only(np.arange(len(members))), dictionary)
    problem, _, encoding_notices = pose(member_table.raw, roles, options, ColumnOptions(), min_rows)
    encoding = problem.summary.encoding
    if encoding.features > _MOST_FEATURES:
        cause = f"an audit takes at most {_MOST_FEATURES:,} encoded columns, and this table has {encoding.features:,}."
        raise BadInput(cause, "Use --drop.")
    outsider_rows = encoding.encode(candidates)[len(members) :]
    notices = list(dict.fromkeys([*notices, *encoding_notices]))
    classes = problem.targets.astype(np.int64)
    return Sample(member_table, candidates, roles, encoding, problem.rows, label, classes, outsider_rows, notices)


def _cells(table: ReadTable, name: str, rows: Indices) -> Floats | list[str]:
    return (
        table.numbers(name)[rows]
        if table.entry(name).kind in ("number", "date")
        else _levels(table.categories(name), rows)
    )


def _levels(cells: Categories, rows: Indices) -> list[str]:
    return [cells.levels[code] if code >= 0 else "" for code in cells.codes[rows].tolist()]


def _plain_entry(entry: Entry) -> Entry:
    """Describe cells that are already read, with what the default mode takes from a dictionary."""
    if entry.kind in ("number", "date"):
        return Entry(kind="number", missing=(), range=entry.range and entry.ends)
    return Entry(kind=entry.kind, levels=dict.fromkeys(entry.level_names, ()) or None)


def _pick(classes: Indices, most: int, min_rows: int, seed: int) -> tuple[Indices, Indices]:
    """Pick members and outsiders. A class keeps min_rows + 1 members if it can, since differencing takes one away."""
    order = np.random.default_rng(seed).permutation(len(classes))
    count = min(most, round(len(classes) / (1 + _OUTSIDERS_PER_MEMBER)))
    is_member = np.arange(len(classes)) < count
    for each in np.unique(classes):
        is_member[np.flatnonzero(classes[order] == each)[: min_rows + 1]] = True
    if is_member.all():
        raise BadInput("the classes are too small to keep any row back.", "Check --label, or use --group.")
    return order[is_member], order[~is_member][: round(count * _OUTSIDERS_PER_MEMBER)]
