"""Compare a table with a model's figures, to find another unit or coding. All of this stays with the table's owner."""

import itertools
import math
from collections.abc import Iterator, Mapping

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.data.encoding import Encoding, NumberColumn
from ppsvm_common.dictionary.inference.far_values import usual_codes
from ppsvm_common.dictionary.reading import ReadTable
from ppsvm_common.errors import BadInput
from ppsvm_common.spelling import column_key
from ppsvm_common.tables import Table
from ppsvm_common.text import listed, quoted

_FAR = 5  # Deviations. At most 1 in 25 of the training rows lie so far from the mean.
_SAMPLE = 20_000
_FEW_ROWS = 10


def unlike_training(
    encoding: Encoding, table: Table, sources: Mapping[int, str], *, detects: bool = False
) -> list[str]:
    """Give a notice for the columns to score that lie far from those of training, and refuse shifted ones.

    A model that `detects` unusual rows is meant to be given far ones, so it refuses none.
    """
    odd: dict[str, tuple[NumberColumn, Floats]] = {}
    found, blank = [], []
    for index, name in sources.items():
        if (column := encoding.columns[index]).kind == "text" or not column.deviation:
            continue
        if not len(cells := _filled(table.numbers(name))):
            blank += [quoted(name)] if table.rows >= _FEW_ROWS and column.present > encoding.rows / 2 else []
            continue
        away = abs(cells - column.mean) / column.deviation
        # Noisy figures leave out a column's tail.
        many = (away > _FAR).sum() >= max((0.25 if encoding.clip else 0.1) * len(cells), min(2, len(cells)))
        # As where 0 and 1 have become 1 and 2, or a unit is smaller.
        shift = abs(cells.mean() - column.mean) / column.deviation if len(cells) >= _FEW_ROWS else 0
        moved = shift > (1.5 if 0 < cells.std() < column.deviation / 3 else 1.8) and np.median(away) > 0.9
        percent = isinstance(table, ReadTable) and table.entry(name).unit == "%"
        if many or moved or (percent and 0 < abs(cells).max() < 1 < abs(column.mean) - column.deviation):
            odd[column_key(name)] = column, cells
            usual = np.median(cells[away > _FAR] if many else cells)
            found.append(f"{quoted(name)} (about {usual:.3g} here, and {_centre(column)} in training)")
        elif (coded := usual_codes(far := cells[away > max(30, math.sqrt(column.present))])).any():
            found.append(f"{quoted(name)} ({far[coded][0]:g} here, and {_centre(column)} in training)")
    # A few rows may be odd by themselves, and a model without a dictionary goes on scoring what it did.
    if table.rows >= _FEW_ROWS and isinstance(table, ReadTable) and not detects:
        _check_shift(table, odd)
    cause = "Is that another unit or coding, or a code for a missing cell?"
    notices = [f"Cells lie far outside the training range in {listed(found, 5)}. {cause}"] if found else []
    return notices + (
        [f"Every row is scored with the training mean of these, which are blank: {listed(blank, 10)}"] if blank else []
    )


def _check_shift(table: Table, odd: Mapping[str, tuple[NumberColumn, Floats]]) -> None:
    """Two neighbours that are both far out, while one's cells fit the other, have changed places."""
    for pair in itertools.pairwise(table.names) if len(odd) > 1 else ():
        for name, other in (pair, pair[::-1]) if all(column_key(each) in odd for each in pair) else ():
            (own, cells), (fitting, _) = odd[column_key(name)], odd[column_key(other)]
            middle = np.median(cells)
            if abs(middle - fitting.mean) < fitting.deviation and abs(middle - own.mean) > 3 * own.deviation:
                raise BadInput(
                    f"the columns of {table.source} look shifted: {quoted(name)} holds numbers like those that "
                    f"{quoted(other)} had in training, and neither holds its own.",
                    "Check that the header fits the rows.",
                )


def disagreements(encoding: Encoding, table: Table, sources: Mapping[int, str]) -> Iterator[tuple[str, str]]:
    """Yield each column in which one site's table is unlike the other sites', and a warning that says how."""
    for index, name in sources.items():
        column = encoding.columns[index]
        if column.kind == "number":
            warning = _other_unit(encoding, column, table.numbers(name))
        else:
            own = dict(table.categories(name).counts())
            warning = other_coding(column.counts, own, encoding.rows, table.rows)
        if warning:
            yield name, f"Column {quoted(name)} {warning}"


def _other_unit(encoding: Encoding, column: NumberColumn, values: Floats) -> str | None:
    own_part = np.count_nonzero(~np.isnan(values)) / max(column.present, 1)
    if len(cells := _filled(values)) < _FEW_ROWS:
        return None
    mean, deviation, others_part = cells.mean(), cells.std(), max(1 - own_part, 0.1)
    clipped = np.clip(cells, *encoding.raw_range(column)).mean()  # As a noisy mean counts them.
    others, noisy = clipped + (column.mean - clipped) / others_part, encoding.clip is not None
    slack = column.deviation * (0.2 + (5 / math.sqrt(max(column.present, 1)) / others_part if noisy else 0))
    slack += 1e-6 * abs(mean)  # For rounding.
    apart = abs(others - mean) > 2.5 * deviation + slack or not cells.min() - slack <= others <= cells.max() + slack
    if apart or 0 < deviation < min(column.deviation / 5, abs(column.mean - mean) / 3):
        found = f"is {mean:.3g} \u00b1 {deviation:.2g} here, but {_centre(column)} over all sites."
        found += " With so few rows, noise alone can do that." if noisy and column.present < 500 else ""
        return f"{found} Does a site use another unit, or a code for missing cells? See `columns` in party.toml."
    return None


def other_coding(pooled: Mapping[str, int], own: Mapping[str, int], rows: int, own_rows: int) -> str | None:
    """Warn if a common level is here and hardly elsewhere, while another is elsewhere and not here."""
    if min(others := rows - own_rows, own_rows) < _FEW_ROWS:
        return None
    elsewhere = {level: (count - own.get(level, 0)) / others for level, count in pooled.items()}
    ours = [level for level, count in own.items() if count / own_rows > max(0.2, 4 * elsewhere.get(level, 0))]
    theirs = [level for level, part in elsewhere.items() if part > 0.2 and not own.get(level)]
    if not (ours and theirs):
        return None
    here, there = (listed(list(map(quoted, levels)), 5) for levels in (ours, theirs))
    return f"holds {here} here, but {there} at other sites. Is that another coding? See `codes` in party.toml."


def _filled(values: Floats) -> Floats:
    some = values[:: len(values) // _SAMPLE + 1]
    return np.asarray(some[~np.isnan(some)])


def _centre(column: NumberColumn) -> str:
    return f"{column.mean:.3g} \u00b1 {column.deviation:.2g}"
