"""Scoring in a study that `split` made. Its one owner holds every folder, and so plays the coordinator too."""

from pathlib import Path

from ppsvm.event_loop import wait_for
from ppsvm_common.dictionary.entries import SiteColumns
from ppsvm_common.study.config import COORDINATOR, STUDY_FILE, Membership, StudyConfig
from ppsvm_common.study.job import Query
from ppsvm_common.study.model_file import Model
from ppsvm_common.tables import Table
from ppsvm_party.client import predictions
from ppsvm_party.client.predictions import DEFAULT_WAIT_SECONDS, Predictions

# A file of this name marks a member's folder as part of such a study.
LOCAL_MARK = "made-by-split"


def predict(
    model: Model,
    table: Table,
    folder: Path | None = None,
    wait: float = DEFAULT_WAIT_SECONDS,
    site: SiteColumns | None = None,
) -> Predictions:
    """Score as a party does, but answer the query at once if `folder` is in such a study."""
    if not (folder and (members := local_members(folder.resolve()))):
        return predictions.predict(model, table, folder, wait, site=site)
    coordinator, party = members

    def answer(client: int, query: Query) -> None:
        from ppsvm_coordinator.protocol.score import score  # Offline scoring does without gRPC and numba.

        wait_for(score(Membership.load(coordinator), client, query))

    return predictions.predict(model, table, party, wait, answer, site)


def local_members(folder: Path) -> tuple[Path, Path] | None:
    """If `folder` is in such a study, return the coordinator's folder and that of a party to ask from."""
    coordinator = folder.parent / COORDINATOR
    if not (coordinator / LOCAL_MARK).exists():
        return None
    first = StudyConfig.read_toml(coordinator / STUDY_FILE).party_names[0]
    party = folder.parent / first if folder == coordinator else folder
    return (coordinator, party) if (party / LOCAL_MARK).exists() else None
