"""A party's folder, opened: its membership, its config and its tables."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Self

from ppsvm_common.arrays import Flags, Ring
from ppsvm_common.data.columns import describe_columns
from ppsvm_common.dictionary.inference.keys import has_id_name
from ppsvm_common.dictionary.inference.kinds import guess
from ppsvm_common.dictionary.interpretation import Interpretation
from ppsvm_common.dictionary.reading import ReadTable
from ppsvm_common.errors import BadInput, MachineFault
from ppsvm_common.net.supervision import Stamps, stamps, wait_until_still
from ppsvm_common.spelling import column_key
from ppsvm_common.study.config import CONFIG_FILE, STUDY_FILE, Membership, StudyConfig
from ppsvm_common.study.description import Description, Finding, TableInfo
from ppsvm_common.study.identity import KEY_FILE
from ppsvm_common.tables import Table
from ppsvm_common.tables.arrow import release_memory
from ppsvm_party.config import PartyConfig
from ppsvm_party.pseudonyms import digest_cells, digest_ids
from ppsvm_party.table_checks import check_row_count, check_site_columns, check_table, table_faults


@dataclass
class OwnTable:
    read: Interpretation
    info: TableInfo
    id_column: str
    _last_digest: tuple[object, bytes] = field(default=(None, b""), repr=False)

    @classmethod
    def open(cls, path: Path, study: StudyConfig, config: PartyConfig, *, public: bool = True) -> Self:
        """With `public`, the faults in `info` are worded so that they may leave."""
        raw = config.read_table(path, [study.id_column, study.label or study.id_column, *study.declared.columns])
        read = Interpretation.of(raw, study.party_dictionary, study.id_column, study.label, config.columns)
        info = TableInfo(
            columns=describe_columns(read, public=public),
            rows=raw.rows,  # How many of them are in the cohort depends on their cells.
            has_label=study.label is not None and read.table.has(study.label),
            has_id=read.table.has(study.id_column),
            cell_bytes=raw.cell_bytes,
            findings=check_table(read, study, public=public),
        )
        release_memory()
        return cls(read, info, study.id_column)

    @property
    def table(self) -> ReadTable:
        """The cohort's rows."""
        return self.read.table

    @cached_property
    def id_like(self) -> set[str]:
        """The keys of the columns whose levels could name people, though a dictionary may call them categories."""
        declared, whole = self.read.declared, self.read.whole
        sources = set(map(column_key, declared.inputs(declared.entries())))
        named = (name for name in whole.names if column_key(name) in sources and has_id_name(name))
        ids = {column_key(self.id_column), *(column_key(name) for name in named if guess(whole, name).id_like)}
        unlisted = (
            key
            for key, entry in declared.entries().items()
            if entry.kind in ("category", "code") and not entry.level_names
        )
        found = {key for key in unlisted if ids.intersection(map(column_key, declared.inputs([key])))}
        return found | {column_key(info.name) for info in self.info.columns if info.id_like}

    def faults(self, study: StudyConfig) -> list[BadInput]:
        """Return the errors behind the faults that this table's description reports."""
        faults = [error for _, error in table_faults(self.read, study)] if self.info.findings else []
        return faults + [fault for info in self.info.columns if info.fault and (fault := self.read.fault(info.name))]

    @cached_property
    def id_digests(self) -> Ring:
        self.table.check_ids(self.id_column)
        return digest_ids(chain.from_iterable(self.table.column(self.id_column).batches()))

    def digest(self, names: tuple[str, ...], picked: Flags) -> bytes:
        """`digest_cells`, remembered, since most jobs use the rows of the one before."""
        asked, last = (names, picked.tobytes()), self._last_digest
        if last[0] != asked:
            self._last_digest = last = asked, digest_cells(self.table, names, picked)
        return last[1]


@dataclass(frozen=True)
class Site:
    membership: Membership
    config: PartyConfig
    tables: list[OwnTable]
    stamps: Stamps  # Of its files, from before they were read.
    _scoring_tables: dict[str, tuple[object, Table]] = field(default_factory=dict, repr=False)  # With their stamps.

    @classmethod
    def open(cls, folder: Path, *, for_daemon: bool = False) -> Self:
        """Read the folder. A daemon's standard error is a log, so there a table's fault is worded without its cells."""
        before = stamps(_own_files(folder))
        membership = Membership.load(folder)
        if membership.me == membership.study.coordinator:
            raise BadInput(f"{folder} is the coordinator's folder, not a party's.")
        membership.study.check_dates()
        config = PartyConfig.read_toml(folder / CONFIG_FILE)
        paths, tables = [folder / name for name in config.tables], []
        before += stamps(paths)
        for path in paths:
            try:
                tables.append(OwnTable.open(path, membership.study, config))
            except BadInput as error:
                if not path.is_file():  # As on a share that is not mounted yet.
                    raise MachineFault(error.cause, error.remedy, public=error.public) from None
                if not for_daemon:
                    raise
                text = error.for_others().text
                raise BadInput(f"{error.place or path}: {text}", place=error.place, public=text) from None
        check_site_columns(config, [own.table for own in tables])
        if (site := cls(membership, config, tables, before)).is_outdated:
            raise MachineFault("its files changed while they were read.", "Try again.", public=True)
        return site

    @property
    def is_outdated(self) -> bool:
        return self.stamps != stamps([*_own_files(self.folder), *(self.folder / name for name in self.config.tables)])

    def reopened(self) -> Self:
        """Read the folder again for a daemon, once no table is being written."""
        config = PartyConfig.read_toml(self.folder / CONFIG_FILE)
        wait_until_still([self.folder / name for name in config.tables])
        return self.open(self.folder, for_daemon=True)

    def scoring_stamps(self) -> list[object]:
        """No file shows a change to a database, so a query's stamp is like no other."""
        paths = [self.folder / name for name in self.config.scoring_tables]
        return [object() if path.suffix.lower() == ".sql" else stamps([path]) for path in paths]

    def scoring_tables(self) -> list[Table]:
        """Read those that have changed since they were last read."""
        names, kept = self.config.scoring_tables, self._scoring_tables
        wait_until_still([self.folder / name for name in names])
        for name, stamp in zip(names, self.scoring_stamps(), strict=True):
            if name not in kept or kept[name][0] != stamp:
                kept[name] = stamp, self.config.read_table(self.folder / name, [self.study.id_column])
        return [kept[name][1] for name in names]

    def among(self, parties: Collection[str] | None) -> Self:
        """This site in a job that only these parties take part in."""
        return replace(self, membership=replace(self.membership, study=self.study.among(parties)))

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
    def rows(self) -> int:
        return sum(own.info.rows for own in self.tables)

    def describe(self, staged: tuple[str, ...], spent: float | Finding = 0.0) -> Description:
        """`spent` is the budget's rho, or why that is not known."""
        return Description(
            digests=self.study.digests(),
            policy=self.config.policy(),
            spent_rho=0 if isinstance(spent, Finding) else spent,
            budget_fault=spent if isinstance(spent, Finding) else None,
            tables=tuple(own.info for own in self.tables),
            findings=check_row_count(self.rows, self.config.min_rows),
            staged=staged,
        )


def _own_files(folder: Path) -> list[Path]:
    return [folder / name for name in (STUDY_FILE, CONFIG_FILE, KEY_FILE)]
