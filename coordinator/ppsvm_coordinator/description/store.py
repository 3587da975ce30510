"""Descriptions are kept in the coordinator's folder, so that each is paid for once."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ppsvm_common.files import atomic_write
from ppsvm_coordinator.description.records import Profile
from ppsvm_coordinator.private.population import Population

FOLDER = "descriptions"


class Kept(NamedTuple):
    profile: Profile
    population: Population | None = None  # Only a private job has one.

    def save(self, folder: Path, job: str) -> None:
        with atomic_write(folder / FOLDER / f"{job}.npz", private=True) as file:
            profile = np.frombuffer(self.profile.model_dump_json().encode(), np.uint8)
            np.savez(file, profile=profile, **(vars(self.population) if self.population else {}))


def stored(folder: Path) -> Iterator[Kept | Path]:
    """Yield each description, the newest first, or the path of one that cannot be read."""
    for path in sorted((folder / FOLDER).glob("*.npz"), key=lambda path: -path.stat().st_mtime_ns):
        found: Kept | Path = path
        # zipfile and numpy raise a dozen kinds of error on damaged bytes.
        with contextlib.suppress(Exception), path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            profile = Profile.parse(arrays["profile"].tobytes(), str(path))
            parts = [arrays[name] for name in Population.__annotations__ if profile.privacy]
            found = Kept(profile, Population(*parts) if parts else None)
        yield found
