"""Bring one site's own names and codes into the study's terms."""

from ppsvm_common.dictionary.entries import UNDECLARED, SiteColumn, SiteColumns
from ppsvm_common.dictionary.levels import distinct_cells
from ppsvm_common.spelling import column_key, level_key
from ppsvm_common.tables import Table
from ppsvm_common.tables.arrow import from_numpy, strings
from ppsvm_common.tables.column import RawColumn


def written_in(table: Table, site: SiteColumns) -> dict[str, SiteColumn]:
    """Keep the settings for those columns that this table has under the site's own names."""
    return {name: own for name, own in site.items() if table.has(own.name or name)}


def localised(table: Table, site: SiteColumns) -> Table:
    """Rename and recode. A column of the site's that has the name which another one gets is left out."""
    if not site:
        return table
    mapped: dict[str, list[str]] = {column_key(name): [] for name in site}
    for name, own in site.items():
        mapped.setdefault(column_key(own.name or name), []).append(name)
    columns: dict[str, RawColumn] = {}
    for written, column in table.columns.items():
        if (names := mapped.get(column_key(written))) is None:
            columns[written] = column
        else:
            columns |= {name: _recoded(column, site[name]) for name in names}
    return table.with_columns(columns)


def _recoded(column: RawColumn, own: SiteColumn) -> RawColumn:
    if not (own.missing or own.codes):
        return column
    exactly = own.codes | dict.fromkeys(own.missing or (), "")
    by_key = {level_key(code): meant for code, meant in exactly.items()}
    codes, cells = column.distinct
    recoded = [
        exactly.get(cell, by_key.get(level_key(plain), cell))
        for cell, plain in zip(cells.to_pylist(), distinct_cells(column, UNDECLARED), strict=True)
    ]
    return column.like(strings(recoded).take(from_numpy(codes)))
