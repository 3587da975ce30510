"""Cut one table into a ready local study. It acts for the table's one owner, and so makes every member's key."""

import math
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from ppsvm.column_roles import ColumnRoles
from ppsvm.simulation.ports import free_ports
from ppsvm.simulation.scoring import LOCAL_MARK
from ppsvm_common.arrays import Indices
from ppsvm_common.dictionary.interpretation import Interpretation
from ppsvm_common.dictionary.reading import ReadTable
from ppsvm_common.errors import BadInput
from ppsvm_common.files import atomic_write, make_private_folder
from ppsvm_common.limits import MAX_PARTIES
from ppsvm_common.net.transport import is_loopback
from ppsvm_common.schema import Schema
from ppsvm_common.spelling import column_key
from ppsvm_common.study.config import CONFIG_FILE, COORDINATOR, STUDY_FILE, Address, Partition, StudyConfig, check_name
from ppsvm_common.study.identity import KEY_FILE, Identity
from ppsvm_common.study.member_folder import protect_folder
from ppsvm_common.study.policy import Policy
from ppsvm_common.tables import Table
from ppsvm_common.tables.column import RawColumn
from ppsvm_common.tables.writing import write_table
from ppsvm_party.config import PartyConfig

DEFAULT_PARTIES = 3


class Split(Schema):
    partition: Partition
    parties: int = DEFAULT_PARTIES
    seed: int = Field(0, ge=0)  # Which rows go where. It never reaches a key or a mask.
    policy: Policy = Field(default_factory=Policy)
    addresses: tuple[Address, ...] = ()  # Where the coordinator dials the parties; by default, free loopback ports.
    address: Address | None = None  # Or the coordinator's, which they all dial.

    @model_validator(mode="after")
    def _check_parties(self) -> Self:
        if not 2 <= self.parties <= MAX_PARTIES:
            raise ValueError(f"--parties takes 2 to {MAX_PARTIES}, not {self.parties:,}")
        return self


@dataclass(frozen=True)
class Piece:
    party: int
    rows: Indices
    columns: list[str]


def split(
    source: Table | Interpretation,
    roles: ColumnRoles,
    how: Split,
    out: Path,
    *,
    features: Sequence[str] | None = None,
    weight: str | None = None,
    fold_by: str | None = None,
    replace: bool = False,
) -> tuple[StudyConfig, list[str]]:
    """Write a folder for each member under `out`. Returns the study, and notices for the user."""
    read = source if isinstance(source, Interpretation) else roles.read(source)
    dictionary, horizontal = read.declared, how.partition == "horizontal"
    # In a horizontal study each party finds its own part of the cohort.
    table = read.whole if horizontal else read.table
    with_label = dictionary.inputs(name for name in (roles.label, weight) if name)
    by_id = fold_by and column_key(fold_by) == column_key(roles.id_column)
    if fold_by and column_key(fold_by) not in map(column_key, [*with_label, roles.id_column]):
        with_label.append(fold_by)
    for name in with_label:
        table.column(name)  # Refuses a column that is not there.
    reserved = {column_key(name) for name in (roles.id_column, *with_label)}
    wanted = [*(features or read.guesses), *(dictionary.cohort if horizontal else ())]
    bundles = _bundles([dictionary.inputs([name]) for name in wanted], reserved)
    ids, notices = _ids(table, roles.id_column)
    if by_id:
        table.column(roles.id_column)
        if notices and not horizontal:
            cause = f"--fold-by names the id column, but a {how.partition} study needs a different id for each row."
            raise BadInput(cause, "Rename that column, or name another with --id.")
        notices = []
    pieces = cut(table.rows, list(bundles), with_label, how)
    names = [f"party-{number}" for number in range(1, how.parties + 1)]
    study = _make_members(table.source[-200:], names, roles, how, out, replace)
    for index, party in enumerate(study.parties):
        own = [piece for piece in pieces if piece.party == index]
        tables = (
            {roles.id_column: table.cells_at(roles.id_column, piece.rows) if by_id else ids.take(piece.rows)}
            | {
                column: table.cells_at(column, piece.rows)
                for name in piece.columns
                for column in bundles.get(name, [name])
            }
            for piece in own
        )
        _furnish(out / party.name, party.address, tables, how.policy, table.raw)
    return study, notices


def _bundles(inputs: list[list[str]], reserved: set[str]) -> dict[str, list[str]]:
    """Gather the columns that must stay at one party, since one column is derived from them. The first names each."""
    bundle_of: dict[str, list[str]] = {}
    for names in inputs:
        found = [bundle_of.setdefault(column_key(name), [name]) for name in names if column_key(name) not in reserved]
        for other in found[1:]:
            if other is not found[0]:
                found[0].extend(other)
                bundle_of |= dict.fromkeys(map(column_key, other), found[0])
    return {bundle[0]: bundle for bundle in bundle_of.values()}


def deal(tables: Mapping[str, ReadTable], roles: ColumnRoles, how: Split, out: Path) -> StudyConfig:
    """Write a study like `split`, from tables that are already apart: each party, by name, gets its own as it is."""
    if len(tables) < 2:
        raise BadInput("A study needs the tables of at least two parties.")
    study = _make_members("simulation", list(tables), roles, how, out, replace=False)
    for party, table in zip(study.parties, tables.values(), strict=True):
        cells = {column: table.cells_at(column, np.arange(table.rows)) for column in table.names}
        _furnish(out / party.name, party.address, [cells], how.policy, table.raw)
    return study


def _make_members(
    title: str, names: Sequence[str], roles: ColumnRoles, how: Split, out: Path, replace: bool
) -> StudyConfig:
    """Give every member a folder with a key and the study."""
    addresses: Sequence[str | None] = [None] * len(names)
    if not how.address:
        addresses = how.addresses or [f"127.0.0.1:{port}" for port in free_ports(len(names))]
    if len(addresses) != len(names):
        raise BadInput(f"--addresses has {len(addresses)} addresses for {len(names)} parties.")
    if COORDINATOR in names:
        raise BadInput(f"No party may be named {COORDINATOR}.")
    identities = {check_name(name): Identity.generate() for name in (COORDINATOR, *names)}
    coordinator, *parties = ({"name": name, "certificate": key.certify(name)} for name, key in identities.items())
    members = {
        "coordinator": coordinator | {"address": how.address},
        "parties": [party | {"address": address} for party, address in zip(parties, addresses, strict=True)],
    }
    study = StudyConfig.parse({"name": title, "partition": how.partition, **dict(roles), **members}, "the study")
    _make_room([out / name for name in identities], replace)
    for name, identity in identities.items():
        make_private_folder(out / name)
        protect_folder(out / name)  # It may be there already, as a mounted volume is.
        with atomic_write(out / name / LOCAL_MARK):
            pass
        identity.save(out / name / KEY_FILE)
        study.write_toml(out / name / STUDY_FILE)
    return study


def _furnish(
    folder: Path, address: str | None, tables: Iterable[dict[str, np.ndarray]], policy: Policy, source: Table
) -> None:
    """Write a party's tables and its config. Parquet stays Parquet, which takes a daemon a quarter of the memory."""
    files: list[str] = []
    for cells in tables:
        stem = f"data-{len(files) + 1}" if files else "data"
        files.append(f"{stem}.parquet" if source.is_parquet else f"{stem}.csv")
        if source.is_parquet:
            from ppsvm_common.tables.parquet import write_parquet  # Slow to load.

            write_parquet(folder / files[-1], cells)
        else:
            write_table(folder / files[-1], cells, for_spreadsheet=False)
    listen = address if not address or is_loopback(address) else f"0.0.0.0:{address.rpartition(':')[2]}"
    PartyConfig(listen=listen, tables=tuple(files), **policy.model_dump()).write_toml(folder / CONFIG_FILE)


def cut(rows: int, features: list[str], with_label: list[str], how: Split) -> list[Piece]:
    """Decide who holds what. Except in a horizontal split, the first party has the labels, and rows are shuffled."""
    random, parties = np.random.default_rng(how.seed), how.parties
    if not features:
        raise BadInput("The table has no column besides the id and the label.")
    if how.partition == "vertical" and len(features) < parties - bool(with_label):
        raise BadInput(f"{len(features)} columns are too few for a vertical split among {parties} parties.")
    groups = min(parties, len(features))
    bands = {"horizontal": parties, "vertical": 1, "arbitrary": max(2, math.ceil(parties / groups))}[how.partition]
    if rows < bands:
        raise BadInput(f"{rows} rows are too few for this split among {parties} parties.")
    banded = np.array_split(random.permutation(rows), bands)
    if how.partition == "horizontal":
        return [Piece(party, np.sort(band), features + with_label) for party, band in enumerate(banded)]

    # Each band of rows deals the groups of columns to the parties from another starting point.
    grouped = [[features[at] for at in group] for group in np.array_split(np.arange(len(features)), groups)]
    pieces = []
    for band, band_rows in enumerate(banded):
        first = band if groups == parties else 1 + band * groups
        held = {(first + at) % parties: group for at, group in enumerate(grouped)}
        held[0] = held.get(0, []) + with_label
        pieces += [Piece(party, random.permutation(band_rows), columns) for party, columns in held.items() if columns]
    if len({piece.party for piece in pieces}) < parties:
        raise BadInput(f"{len(features)} columns are too few for this split among {parties} parties.")
    return pieces


def _ids(table: Table, id_column: str) -> tuple[RawColumn, list[str]]:
    numbered = RawColumn(np.arange(1, table.rows + 1))
    if not table.has(id_column):
        return numbered, []
    try:
        table.check_ids(id_column)
        return RawColumn(table.column(id_column).text), []
    except BadInput as error:
        return numbered, [f"The rows are numbered afresh, since the {error.for_others().text}"]


def _make_room(folders: Sequence[Path], replace: bool) -> None:
    used = [folder for folder in folders if folder.is_dir() and any(folder.iterdir())]
    for folder in used:
        if not (folder / LOCAL_MARK).exists():
            raise BadInput(f"{folder} is not empty, and ppsvm split did not make it.", "Choose another --out.")
        if not replace:
            cause = f"{folder} already holds a study."
            raise BadInput(cause, "Choose another --out, or discard that one with --replace.")
    # The folders themselves stay: they may be mounted volumes.
    for entry in (entry for folder in used for entry in folder.iterdir()):
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        else:
            entry.unlink()
