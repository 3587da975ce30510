"""party.toml: where the daemon listens, which tables it serves, how they are written, and its policy."""

import re
import urllib.parse
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt

from ppsvm_common.dictionary.entries import SiteColumn
from ppsvm_common.errors import BadInput
from ppsvm_common.study.config import Address, Member, Membership
from ppsvm_common.study.policy import Policy
from ppsvm_common.tables import FileOptions, Table, read_table

# Relative to the party's folder. Not strict, since TOML has lists where this has tuples.
_Files = Annotated[tuple[Annotated[str, Field(pattern=r"^[^\x00]+$")], ...], Field(strict=False)]


def check_proxy(url: str) -> str:
    """The error does not quote it, since it may hold a password."""
    found = re.fullmatch(r"(?:http://)?(?:([^/\s]*)@)?((?:\[[0-9A-Fa-f:]+\]|[A-Za-z0-9_.-]+)(?::([0-9]{1,5}))?)/?", url)
    if not found or int(found[3] or 0) >= 2**16:
        raise BadInput("a proxy is written http://HOST:PORT, or http://USER:PASSWORD@HOST:PORT")
    login = urllib.parse.quote(found[1] or "", safe="%:")  # People type "#", "@" and "[" in a password as they are.
    return f"http://{login}{'@' * bool(login)}{found[2]}"


class PartyConfig(Policy, FileOptions):
    version: Literal[1] = 1
    listen: Address | None = None  # Only if the study gives this party an address. Otherwise it opens no port.
    proxy: Annotated[str, AfterValidator(check_proxy)] | None = None  # Through which it dials out.
    tables: _Files = Field(("data.csv",), min_length=1)
    # Tables from which it supplies columns when another party asks for scores. A score tells of those cells.
    scoring_tables: _Files = ()
    max_jobs: PositiveInt = 4  # Open at once.
    idle_seconds: PositiveFloat = 21_600  # A job without a message expires. The coordinator may solve for hours.
    stop_seconds: float = Field(20, ge=0)  # For open jobs to finish after SIGTERM.
    dask: str | None = None  # The scheduler of this party's own cluster, for its sums in a horizontal study.
    columns: dict[str, SiteColumn] | None = None  # This site's own names, codes and units, by the study's name.

    def read_table(self, path: Path, known: Iterable[str]) -> Table:
        """Read one of this site's files. `known` are some of the study's names for its columns."""
        own = [column.name for column in (self.columns or {}).values() if column.name]
        return read_table(path, self, known=[*known, *own])

    def port_of(self, me: Member) -> str | None:
        """Where the daemon listens, unless it dials out."""
        return me.address and (self.listen or "127.0.0.1:7443")

    def way_of(self, membership: Membership) -> str:
        port = self.port_of(membership.me)
        return f"on {port}" if port else f"to dial {membership.study.coordinator.address}"

    def policy(self) -> Policy:
        """As the coordinator is told it, with the memory that this machine allows."""
        stated = self.model_dump(include=set(Policy.model_fields))
        return Policy.model_validate(stated | {"max_memory_gb": self.memory_limit / 1e9})
