"""Write a dictionary's lines. Each has its whole key, so that it can be pasted anywhere in the file."""

import datetime
import re
from collections.abc import Mapping
from typing import Any

import tomli_w

from ppsvm_common.dictionary.entries import Dictionary
from ppsvm_common.errors import BadInput
from ppsvm_common.spelling import cell_text
from ppsvm_common.text import quoted


def line(name: str, section: str = "columns", /, **fields: Any) -> str:
    """Return a line such as `columns.age = { kind = "number" }`."""
    given = {key: each for key, each in fields.items() if each is not None}
    for key in given.keys() & {"levels", "classes"}:
        if isinstance(given[key], Mapping) and not any(given[key].values()):
            given[key] = list(given[key])  # Without other spellings.
    return f"{section}.{_key(name)} = {toml_value(given)}"


def dictionary_lines(dictionary: Dictionary) -> list[str]:
    lines = []
    for key, value in dictionary.model_dump().items():
        if isinstance(value, dict):
            lines += [line(name, key, **fields) for name, fields in value.items()]
        else:
            lines.append(f"{key} = {toml_value(value)}")
    return lines


def toml_value(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{ {', '.join(f'{_key(key)} = {toml_value(each)}' for key, each in value.items())} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml_value, value))}]"
    if isinstance(value, float | datetime.date):
        return cell_text(value)
    return tomli_w.dumps({"v": value}).removeprefix("v = ").removesuffix("\n")


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else toml_value(name)


def unclear(name: str, cause: str, choices: Mapping[str, str], what: str, place: str | None = None) -> BadInput:
    """Stop where cells could mean two things. `choices` gives the line for each. Only `what` may leave a party."""
    lines = " ".join(f"{meaning}: `{text}`" for meaning, text in choices.items())
    return BadInput(
        f"column {quoted(name)} {cause}",
        f"Settle it with a line in a dictionary (--dictionary FILE), in place of any that the column has. {lines}",
        place=place,
        public=f"column {quoted(name)} {what}.",
    )
