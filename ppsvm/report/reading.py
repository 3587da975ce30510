"""The dictionary's entries and conditions, in words."""

from ppsvm_common.dictionary.entries import Condition, Derived, Entry
from ppsvm_common.spelling import cell_text
from ppsvm_common.text import listed

_ORDERS = {"dmy": "day first", "mdy": "month first"}


def entry_details(entry: Entry) -> list[str]:
    """Say how a column is read, beyond its kind."""
    details = [_derivation(entry)] if isinstance(entry, Derived) else []
    details += filter(None, [entry.unit, entry.order and _ORDERS[entry.order]])
    return [*details, f"missing: {listed(entry.missing, 4)}"] if entry.missing else details


def condition_text(condition: Condition) -> str:
    parts = []
    for key, value in condition:
        if isinstance(value, bool):
            parts.append("present" if value else "missing")
        elif value is not None:
            parts.append(
                f"{key.replace('_', ' ')} {listed(value, 20) if isinstance(value, tuple) else cell_text(value)}"
            )
    return ", and ".join(parts)


def _derivation(entry: Derived) -> str:
    first, last = entry.sources[0], entry.sources[-1]
    return {
        "log": f"log of ({first} {'+' if entry.plus > 0 else '-'} {abs(entry.plus):g})"
        if entry.plus
        else f"log of {first}",
        "ratio": f"{first} divided by {last}",
        "difference": f"{first} minus {last}",
        "days": f"days from {first} to {last}",
        "prefix": f"prefix of {first}, of length {entry.length}",
        "bins": f"bins of {first}",
    }[entry.operation]
