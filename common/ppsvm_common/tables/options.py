"""What a table's owner may state about its file. Whatever is left out is told from the file itself."""

import io
import re
from typing import Annotated, Literal
from urllib.parse import unquote

from pydantic import AfterValidator, Field, PositiveInt, ValidationError

from ppsvm_common.schema import Schema
from ppsvm_common.text import quoted

# Both match more than libpq takes. It would misread a URL whose password holds a / or a ?, and quote a part of it.
_PASSWORD_IN_URL = re.compile(r"://([^/]*:[^/]*|[^?]*:[^?]*)@")
_SECRET_SETTING = re.compile(r"(password|pwd|secret|scram_\w+_key)\s*=", re.IGNORECASE)

DateOrder = Literal["dmy", "mdy"]


def _check_encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except (LookupError, ValueError):
        raise ValueError(f"{quoted(name)} is not the name of an encoding, such as utf-8 or windows-1250") from None
    return name


def _refuse_password(database: str) -> str:
    if _PASSWORD_IN_URL.search(database) or _SECRET_SETTING.search(unquote(database)):
        fault = ValueError("it must hold no password. Put that in PGPASSWORD, in ~/.pgpass or in a service file")
        # pydantic would keep the value in the error that it makes of a plain ValueError.
        raise ValidationError.from_exception_data(
            "database", [{"type": "value_error", "input": None, "ctx": {"error": fault}}]
        )
    return database


class FileOptions(Schema):
    """Each is a key of party.toml, and a flag of every command that takes a table."""

    separator: Annotated[str, Field(pattern=r"^[\t !#-/:-@\[-`{-~]$")] | None = None  # A space stands for any run.
    decimal: Literal[".", ","] | None = None
    date_order: DateOrder | None = None  # Of a cell such as 01/02/2024.
    encoding: Annotated[str, AfterValidator(_check_encoding)] | None = None
    header_line: Annotated[int, Field(ge=0)] | None = None  # 0 for a file without a header.
    data_line: PositiveInt | None = None  # Where the rows start, if more header lies between.
    sheet: str | None = None
    database: Annotated[str, AfterValidator(_refuse_password)] | None = None  # Where the query in a .sql file runs.


NO_OPTIONS = FileOptions.model_construct()


def setting(key: str) -> str:
    """Name one of `FileOptions` in a message."""
    return f"{key} in party.toml or --{key.replace('_', '-')}"
