"""A party's folder, opened: its membership, its config and its tables."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from ppsvm_common.arrays import Ring
from ppsvm_common.data.columns import describe_columns
from ppsvm_common.errors import BadInput
from ppsvm_common.spelling import column_key
from ppsvm_common.study.config import Membership, StudyConfig
from ppsvm_common.study.description import Description, TableInfo
from ppsvm_common.tables import Table, read_table
from ppsvm_party.config import CONFIG_FILE, PartyConfig
from ppsvm_party.safe_errors import for_log
from ppsvm_party.store.queries import Queries
from ppsvm_party.table_checks import check_row_count, check_table


def digest_ids(ids: list[str]) -> Ring:
    """128 bits of each id's hash. They are not keyed, so they never leave the party."""
    hashed = b"".join([hashlib.blake2s(text.encode(), digest_size=16).digest() for text in ids])
    return np.frombuffer(hashed, np.uint64).reshape(-1, 2)


@dataclass
class OwnTable:
    table: Table
    info: TableInfo
    id_column: str
    _id_digests: Ring | None = field(default=None, repr=False)

    @classmethod
    def read(cls, path: Path, study: StudyConfig) -> Self:
        table = read_table(path, text=[name for name in (study.id_column, study.label) if name])
        info = TableInfo(
            columns=describe_columns(table, [study.id_column, study.label], public=True),
            has_label=study.label is not None and table.has(study.label),
            has_id=table.has(study.id_column),
            findings=check_table(table, study, public=True),
        )
        return cls(table, info, study.id_column)

    @property
    def headers(self) -> set[str]:
        return {column_key(column.name) for column in self.info.columns}

    def faults(self, study: StudyConfig) -> list[BadInput]:
        """Those that its description names, in their local wording."""
        told = self.info.findings
        local = check_table(self.table, study, public=False) if told else ()
        faults = [BadInput(here.text, public=there.text) for here, there in zip(local, told, strict=True)]
        for info in self.info.columns:
            try:
                if info.fault:
                    self.table.kind(info.name)
            except BadInput as error:
                faults.append(error)
        return faults

    def id_digests(self) -> Ring:
        if self._id_digests is None:
            self._id_digests = digest_ids(self.table.ids(self.id_column))
        return self._id_digests


@dataclass(frozen=True)
class Site:
    membership: Membership
    config: PartyConfig
    tables: list[OwnTable]

    @classmethod
    def open(cls, folder: Path, *, for_daemon: bool = False) -> Self:
        """A daemon's standard error is a log, so there a table's fault is reported without its cells."""
        membership = Membership.load(folder)
        if membership.me == membership.study.coordinator:
            raise BadInput(f"{folder} is the coordinator's folder, not a party's.")
        membership.check_dates()
        config = PartyConfig.read_toml(folder / CONFIG_FILE)
        tables = []
        for path in (folder / name for name in config.tables):
            try:
                tables.append(OwnTable.read(path, membership.study))
            except BadInput as error:
                if not for_daemon or not path.is_file():
                    raise
                safe = for_log(error, [path.name])
                raise BadInput(f"{safe.get('at', path)}: {safe['message']}") from None
        return cls(membership, config, tables)

    @property
    def name(self) -> str:
        return self.membership.me.name

    @property
    def folder(self) -> Path:
        return self.membership.folder

    @property
    def study(self) -> StudyConfig:
        return self.membership.study

    @property
    def index(self) -> int:
        return self.study.party_names.index(self.name)

    @property
    def queries(self) -> Queries:
        return Queries(self.folder)

    def describe(self) -> Description:
        return Description(
            name=self.name,
            digests=self.study.digests(),
            policy=self.config.policy(),
            tables=tuple(own.info for own in self.tables),
            findings=check_row_count(sum(own.table.rows for own in self.tables), self.config.min_rows),
            queries=self.queries.waiting(),
        )
