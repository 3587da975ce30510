"""party.toml: where the daemon listens, which tables it serves, how they are written, and its policy."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from ppsvm_common.dictionary.entries import SiteColumn
from ppsvm_common.study.config import Address
from ppsvm_common.study.policy import Policy
from ppsvm_common.tables import FileOptions, Table, read_table

# Relative to the party's folder. Not strict, since TOML has lists where this has tuples.
_Files = Annotated[tuple[Annotated[str, Field(pattern=r"^[^\x00]+$")], ...], Field(strict=False)]


class PartyConfig(Policy, FileOptions):
    version: Literal[1] = 1
    listen: Address = "127.0.0.1:7443"
    tables: _Files = Field(("data.csv",), min_length=1)
    # Tables from which it supplies columns when another party asks for scores. A score tells of those cells.
    scoring_tables: _Files = ()
    max_jobs: PositiveInt = 4  # Open at once.
    idle_seconds: PositiveFloat = 21_600  # A job without a message expires. The coordinator may solve for hours.
    stop_seconds: float = Field(20, ge=0)  # For open jobs to finish after SIGTERM.
    columns: dict[str, SiteColumn] | None = None  # This site's own names, codes and units, by the study's name.

    def read_table(self, path: Path, known: Iterable[str]) -> Table:
        """Read one of this site's files. `known` are some of the study's names for its columns."""
        own = [column.name for column in (self.columns or {}).values() if column.name]
        return read_table(path, self, known=[*known, *own])

    def policy(self) -> Policy:
        return Policy(**self.model_dump(include=set(Policy.model_fields)))
