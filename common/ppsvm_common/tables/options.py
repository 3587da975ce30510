"""What a table's owner may state about its file. Whatever is left out is told from the file itself."""

import io
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, PositiveInt

from ppsvm_common.schema import Schema
from ppsvm_common.text import quoted


def _check_encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except (LookupError, ValueError):
        raise ValueError(f"{quoted(name)} is not the name of an encoding, such as utf-8 or windows-1250") from None
    return name


class FileOptions(Schema):
    """Each is a key of party.toml, and a flag of every command that takes a table."""

    separator: Annotated[str, Field(pattern=r"^[\t !#-/:-@\[-`{-~]$")] | None = None  # A space stands for any run.
    decimal: Literal[".", ","] | None = None
    encoding: Annotated[str, AfterValidator(_check_encoding)] | None = None
    header_line: Annotated[int, Field(ge=0)] | None = None  # 0 for a file without a header.
    data_line: PositiveInt | None = None  # Where the rows start, if more header lies between.
    sheet: str | None = None
    database: str | None = None  # Where the query in a .sql file runs.


NO_OPTIONS = FileOptions.model_construct()
