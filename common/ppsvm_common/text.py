"""Text for a terminal or a log: names that someone else wrote, short lists, and tables."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """Spell out control, line-breaking and direction characters, so that text cannot steer a terminal or a log."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def quoted(text: str, longest: int = 60) -> str:
    """Show a name or a cell in a message: printable, cut short, and in quotes."""
    return f'"{printable(text[:longest])}{"..." if len(text) > longest else ""}"'


def listed(names: Sequence[str], most: int) -> str:
    """Join the first `most` names, with an ellipsis if there are more."""
    return ", ".join(names if len(names) <= most else [*names[:most], "..."])


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Lay out a table as lines. The first column is flush left, and the others are flush right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join([title.ljust(first), *map(str.rjust, cells, widths)]).rstrip() for title, *cells in rows]


def in_bytes(count: float) -> str:
    """Show an estimate of memory or traffic."""
    amount, unit = (count / 1e9, "GB") if count >= 1e9 else (count / 1e6, "MB")
    return f"{amount:,.0f} {unit}" if amount >= 10 else f"{amount:.2g} {unit}"
