"""Find a model's columns in a table. Where two parties have one header, the model's name for it is "party:header"."""

from pathlib import Path
from typing import NamedTuple

from ppsvm_common.dictionary.entries import SiteColumns
from ppsvm_common.study.config import CONFIG_FILE, STUDY_FILE, Membership
from ppsvm_common.study.model_file import Header
from ppsvm_common.tables import Table
from ppsvm_common.text import listed, quoted


class LocalColumns(NamedTuple):
    table: Table  # As the model reads it.
    sources: dict[int, str]  # The header at which to look for each column that counts. The table may lack some.
    notices: list[str]


def read_locally(header: Header, raw: Table, site: SiteColumns | None, folder: Path | None) -> LocalColumns:
    """A plain header stands for the column of the party whose `folder` this is, and never for another party's.

    Without such a folder, it does so only if every column of the model is one party's, and a notice names that party.
    """
    sources = {index: column.name for index, column in enumerate(header.summary.encoding.columns) if column.width}
    table = header.read(raw, site)
    plain = {index: name for index, name in shared_headers(header).items() if index in sources}
    plain = {index: name for index, name in plain.items() if table.has(name) and not table.has(sources[index])}
    if not (plain and (origin := header.origin)):
        return LocalColumns(table, sources, [])
    holders = {index: {origin.parties[at] for at in origin.columns[index].holders} for index in sources}
    notices = []
    if folder and (folder / CONFIG_FILE).exists() and (folder / STUDY_FILE).exists():
        party = Membership.load(folder).me.name
    elif len(everyone := set().union(*holders.values())) == 1:
        (party,), some = everyone, listed(list(map(quoted, plain.values())), 3)
        notices = [f"{raw.source} is taken to be {party}'s. Another party has other columns of the same names: {some}"]
    else:
        return LocalColumns(table, sources, [])
    own = {index: name for index, name in plain.items() if party in holders[index]}
    return LocalColumns(header.read(raw, site, party), sources | own, notices)


def shared_headers(header: Header) -> dict[int, str]:
    """The plain header of each column that goes by "party:header"."""
    columns = header.origin.columns if header.origin else ()
    return {index: column.header for index, column in enumerate(columns) if column.name != column.header}
