"""Rows that a party's user wants scored through the study, and the answers. They pass through the party's folder.

A party never dials anyone, so `ppsvm predict` leaves its rows here and the daemon tells the coordinator that they wait.
A query lasts only while that process holds its lock file. After a kill nothing is scored, and the daemon sweeps.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppsvm_common.arrays import Floats
from ppsvm_common.errors import BadInput, PpsvmError, Refused
from ppsvm_common.files import atomic_write, lock_file, read_file
from ppsvm_common.leftovers import is_held, sweep
from ppsvm_common.study.description import Declined
from ppsvm_common.study.job import ID_GLOB, Query, new_id

_SUFFIXES = ("json", "rows", "scores", "declined")


@dataclass(frozen=True)
class Queries:
    party_folder: Path

    @contextlib.contextmanager
    def submitted(self, model: str, rows: NDArray[Any]) -> Iterator[Query]:
        """Leave encoded rows for the daemon, and clear them and their answer away afterwards."""
        query = Query(id=new_id(), model=model, rows=len(rows))
        with lock_file(self._path(query, "lock")):
            try:
                with atomic_write(self._path(query, "rows"), private=True) as file:
                    np.save(file, rows)
                with atomic_write(self._path(query, "json"), private=True) as file:
                    file.write(query.model_dump_json().encode())
                yield query
            finally:
                for suffix in _SUFFIXES:
                    self._path(query, suffix).unlink(missing_ok=True)

    def waiting(self) -> tuple[Query, ...]:
        queries = []
        for path in filter(_has_client, self._files("json")):
            with contextlib.suppress(PpsvmError):  # Its client has just withdrawn it.
                queries.append(Query.parse(read_file(path), path.name))
        return tuple(queries)

    def sweep(self) -> None:
        """Remove the rows and the answer of every query whose client is gone."""
        sweep(path for suffix in _SUFFIXES for path in self._files(suffix) if not _has_client(path))
        sweep(self._files("lock"))

    def take(self, query: Query) -> NDArray[Any]:
        """Return a query's rows. Only one that this party's own user made is found."""
        if query in self.waiting():
            with contextlib.suppress(FileNotFoundError):  # Its client has just gone.
                rows: NDArray[Any] = np.load(self._path(query, "rows"))
                return rows
        raise BadInput("it has no such rows waiting to be scored.", public=True)

    def answer(self, query: Query, scores: Floats) -> None:
        if query in self.waiting():
            with atomic_write(self._path(query, "scores"), private=True) as file:
                np.save(file, scores)
            self._path(query, "json").unlink(missing_ok=True)

    def decline(self, declined: Declined) -> None:
        if declined.query in self.waiting():
            with atomic_write(self._path(declined.query, "declined"), private=True) as file:
                file.write(declined.model_dump_json().encode())
            self._path(declined.query, "json").unlink(missing_ok=True)

    def scores(self, query: Query) -> Floats | None:
        """Return the scores, or None while the query waits. If the study has declined it, raise the reason."""
        if (path := self._path(query, "declined")).exists():
            declined = Declined.parse(read_file(path), path.name)
            raise (Refused if declined.by_policy else BadInput)(declined.reason)
        path = self._path(query, "scores")
        return np.load(path) if path.exists() else None

    def _files(self, suffix: str) -> list[Path]:
        return sorted((self.party_folder / "queries").glob(f"{ID_GLOB}.{suffix}"))

    def _path(self, query: Query, suffix: str) -> Path:
        return self.party_folder / "queries" / f"{query.id}.{suffix}"


def _has_client(path: Path) -> bool:
    return is_held(path.with_suffix(".lock"))
