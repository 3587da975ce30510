"""Scoring in a study that `split` made. Its one owner holds every folder, and so plays the coordinator too."""

import functools
from dataclasses import replace
from pathlib import Path

from ppsvm.event_loop import wait_for
from ppsvm_common.dictionary.entries import SiteColumns
from ppsvm_common.study.config import COORDINATOR, STUDY_FILE, StudyConfig
from ppsvm_common.study.job import Query
from ppsvm_common.study.model_file import Model
from ppsvm_common.tables import Table
from ppsvm_party.client import predictions
from ppsvm_party.client.asking import PLAINLY, Asking
from ppsvm_party.client.predictions import Predictions

# A file of this name marks a member's folder as part of such a study.
LOCAL_MARK = "made-by-split"


def predict(
    model: Model, table: Table, folder: Path | None = None, asking: Asking = PLAINLY, site: SiteColumns | None = None
) -> Predictions:
    """Score as a party does. If `folder` is in such a study and nobody else answers the query, answer it at once."""
    if folder and (members := local_members(folder.resolve())):
        coordinator, folder = members
        asking = replace(asking, stand_in=functools.partial(_answer, coordinator))
    return predictions.predict(model, table, folder, asking, site)


def _answer(coordinator: Path, client: str, query: Query) -> None:
    from ppsvm_coordinator.protocol.queries import QueryScorer  # Offline scoring does without gRPC and numba.

    async def answer() -> None:
        async with QueryScorer(coordinator) as scorer:
            await scorer.score(client, query)

    wait_for(answer())


def local_members(folder: Path) -> tuple[Path, Path] | None:
    """If `folder` is in such a study, return the coordinator's folder and that of a party to ask from."""
    coordinator = folder.parent / COORDINATOR
    if not (coordinator / LOCAL_MARK).exists():
        return None
    first = StudyConfig.read_toml(coordinator / STUDY_FILE).party_names[0]
    party = folder.parent / first if folder == coordinator else folder
    return (coordinator, party) if (party / LOCAL_MARK).exists() else None
