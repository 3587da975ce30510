"""Lay a description out for a terminal."""

import textwrap
from collections.abc import Iterator, Sequence

from ppsvm_common.errors import BadInput
from ppsvm_common.spelling import column_key
from ppsvm_common.text import aligned, listed, printable, quoted
from ppsvm_coordinator.description import wording
from ppsvm_coordinator.description.notes import notes_on
from ppsvm_coordinator.description.records import CellFigures, ColumnProfile, Profile

_MOST_ABREAST = 6  # Sites.
_MOST_IN_FULL = 20  # Of more columns, each gets a line or two by site.
_MOST_LEVELS, _MOST_CLASSES = 3, 12
_WIDTH, _LONGEST_NAME = 120, 28


def lines_of(profile: Profile, chosen: Sequence[str] = ()) -> list[str]:
    """With `chosen`, only those columns are shown by site."""
    notes = [line for note in notes_on(profile) for line in _wrapped(note, "- ")]
    parts = [
        _heading(profile),
        _numbers(profile),
        _categories(profile),
        _sites(profile, chosen),
        notes and ["Notes", *notes],
    ]
    lines = [line for part in parts if part for line in (*part, "")]
    return [*lines, *_key(profile, any(wording.UNKNOWN in line.split() for line in lines))]


def _wrapped(text: str, lead: str = "") -> list[str]:
    indent = " " * len(lead)
    return textwrap.wrap(text, _WIDTH, initial_indent=lead, subsequent_indent=indent, break_on_hyphens=False)


def _short(name: str) -> str:
    return printable(name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 3]}...")


def _title(name: str, column: ColumnProfile) -> str:
    remark = "0 or 1" if column.kind == "binary" else column.unit
    return printable(f"{name} ({remark})" if remark else name)


def _commonest(column: ColumnProfile, most: int) -> list[str]:
    """One more is shown where that is all of them."""
    names = sorted(column.shares, key=lambda name: -column.shares[name].value)
    return names if len(names) <= most + 1 else names[:most]


def _heading(profile: Profile) -> list[str]:
    where = f" at {len(profile.sites)} sites" if profile.sites else ""
    size = f"{wording.count(profile.rows)} rows{where}, and {len(profile.columns):,} columns"
    lines = [f"{profile.source}: {size}, as of {wording.moment(profile.created)}."]
    if (label := profile.label) and label.kind == "category":
        names = _commonest(label, _MOST_CLASSES) if len(label.counts) > _MOST_CLASSES else list(label.counts)
        rows = [[_short(name), wording.count(label.counts[name]), wording.share(label.shares[name])] for name in names]
        more = [f"and {len(label.counts) - len(names):,} more classes"] * (len(names) < len(label.counts))
        lines += ["", *aligned([[f"class of {quoted(str(profile.reading.label))}", "rows", "share"], *rows]), *more]
    return lines


def _holders(profile: Profile, column: ColumnProfile) -> str:
    """Where every party has every column, there is nothing to say."""
    alike = all(set(each.holders) == profile.table_rows.keys() for each in profile.columns.values())
    return "" if alike else listed(column.holders, 3)


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Leave out the columns that have nothing under their titles."""
    return aligned(list(zip(*(column for column in zip(*rows, strict=True) if any(column[1:])), strict=True)))


def _numbers(profile: Profile) -> list[str]:
    rows = [
        [
            _title(name, column) + " (the label)" * (column is profile.label),
            _holders(profile, column),
            wording.share(column.missing),
            wording.centre(column, column),
            wording.spread(column, column),
            wording.window(column),
        ]
        for name, column in profile.with_label.items()
        if column.kind != "category"
    ]
    return _table([["number", "held by", "missing", "mean", "deviation", "window"], *rows]) if rows else []


def _categories(profile: Profile) -> list[str]:
    rows, levels = [["category", "held by", "missing", "named"]], ["commonest levels"]
    for name, column in profile.columns.items():
        if column.other:
            missing = wording.share(column.missing) if column.missing else ""
            rows.append([printable(name), _holders(profile, column), missing, f"{len(column.shares):,}"])
            shares = [
                f"{_short(each)}: {wording.share(column.shares[each])}" for each in _commonest(column, _MOST_LEVELS)
            ]
            if column.other.value > 3 * column.other.noise:
                shares.append(
                    f"({'unnamed' if column.missing else 'unnamed or missing'}: {wording.share(column.other)})"
                )
            levels.append(", ".join(shares))
    return [f"{row}  {shares}" for row, shares in zip(_table(rows), levels, strict=True)] if len(rows) > 1 else []


def _measures(name: str, column: ColumnProfile, most: int) -> Iterator[tuple[str, list[str]]]:
    """Yield what is shown of a column by site: a title, and each site's figure."""
    sites: list[CellFigures] = list(column.sites.values())
    if column.kind == "category":
        # Of two levels, one says it all. That is the later, which of two classes is the positive one.
        for level in list(column.shares)[1:] if len(column.shares) == 2 else _commonest(column, most):
            yield f"{_short(name)} = {_short(level)}", [wording.share(each.shares[level]) for each in sites]
    else:
        yield f"{_short(name)} mean", [wording.centre(column, each) for each in sites]
        if column.kind != "binary" and most > 1:
            yield f"{_short(name)} deviation", [wording.spread(column, each) for each in sites]
    if any(each.missing and each.missing.value > 3 * each.missing.noise for each in [column, *sites]):
        yield f"{_short(name)} missing", [wording.share(each.missing) for each in sites]


def _sites(profile: Profile, chosen: Sequence[str]) -> list[str]:
    names = {column_key(name): name for name in profile.with_label}
    if unknown := [name for name in chosen if column_key(name) not in names]:
        remedy = f"The columns are: {listed(list(map(quoted, profile.columns)), 50)}."
        raise BadInput(f"--column names {quoted(unknown[0])}, which the description does not have.", remedy)
    if not profile.sites:
        return []
    abreast, wanted = len(profile.sites) <= _MOST_ABREAST, {names[column_key(name)] for name in chosen}
    in_full = bool(wanted) or (abreast and len(profile.columns) <= _MOST_IN_FULL)
    rows = [["by site", *map(_short, profile.sites)], ["rows", *map(wording.count, profile.sites.values())]]
    for name, column in profile.with_label.items():
        if column is profile.label or name in wanted:
            figures = _measures(name, column, _MOST_CLASSES if abreast else _MOST_LEVELS)
        elif abreast and not wanted:
            figures = _measures(name, column, _MOST_LEVELS if in_full else 1)
        else:
            continue
        rows += [[title, *by_site] for title, by_site in figures]
    lines = aligned(rows if abreast else list(zip(*rows, strict=True)))
    return lines + ["For all of a column's figures by site, use --column."] * (not in_full)


def _key(profile: Profile, has_unknown: bool) -> list[str]:
    if not profile.privacy:
        few = ['"?" stands for a mean of too few cells, or one that would give such a mean away.'] * has_unknown
        return few + ["These figures have no noise, and can show rows."] * bool(profile.scope.disclose)
    key = "± is the noise: the true figure is within twice that, 95 times in 100."
    if any(column.window for column in profile.with_label.values()):
        key += " A cell outside its column's window counts as the nearer end, so a long tail is understated."
    return _wrapped(
        key + ' "?" stands for a figure that would be mostly noise, as where few cells are filled.' * has_unknown
    )
