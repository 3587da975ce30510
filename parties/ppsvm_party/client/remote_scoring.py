"""Have a study score rows: its parties hold the support vectors, or some of the rows' columns."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppsvm_common.arrays import Floats
from ppsvm_common.errors import BadInput, Unreachable
from ppsvm_common.study.config import Membership
from ppsvm_common.study.job import Query, new_id
from ppsvm_common.study.model_file import Model, model_path
from ppsvm_common.tables import Table
from ppsvm_common.text import listed, quoted
from ppsvm_party.client.asking import Asking, down, statuses_of
from ppsvm_party.protocol.queries import row_type
from ppsvm_party.pseudonyms import digest_ids
from ppsvm_party.server.asking import RUN_SERVE, ask_daemon

FROM_A_PARTY = (
    "Rows to score through a study come from a party, never from the coordinator. Run "
    '"ppsvm predict" at a party while the coordinator runs "ppsvm study serve". A model scores offline, given every '
    "column, if it was trained with --disclose model, --disclose exact-model or --kernel linear."
)


def score_remotely(
    model: Model, table: Table, needed: dict[int, str], folder: Path | None, asking: Asking
) -> tuple[Floats, NDArray[Any], list[str]]:
    """`table` and `needed` are from `read_locally`. Return the scores, each row's status, and any notice."""
    header, membership = model.header, _membership(model, table, needed, folder)
    encoding, study = header.summary.encoding, membership.study
    sources = {index: name for index, name in needed.items() if table.has(name)}
    wanted = tuple(index for index in needed if index not in sources)
    if wanted and study.partition == "horizontal":
        encoding.encode(table)  # This raises an error that names the missing column.
    if wanted and not table.has(study.id_column):
        nor = f"nor the id column {quoted(study.id_column)} by which another party could supply it"
        raise BadInput(f"{table.source} has no column {quoted(needed[wanted[0]])}, {nor}.")
    features = encoding.encode(table, sources)
    rows = np.zeros(table.rows, row_type(features.shape[1]))
    rows["features"] = features
    if wanted:
        rows["id"] = digest_ids(table.ids(study.id_column))

    query = Query(id=new_id(), model=header.id, rows=table.rows, wanted=wanted)
    try:
        answer = ask_daemon(
            membership, query, rows.tobytes(), header.outputs, asking.seconds, _when_unheard(membership, query, asking)
        )
    except Unreachable as error:
        if asking.fallback is None:
            raise
        statuses = np.full(table.rows, down(error.member or study.coordinator.name), object)
        return np.full((table.rows, header.outputs), np.nan), statuses, [str(error)]
    scores, unknown = np.split(answer, [header.outputs], axis=1)
    return scores, statuses_of(unknown > 0, study.party_names), []


def _membership(model: Model, table: Table, needed: dict[int, str], folder: Path | None) -> Membership:
    header = model.header
    if folder is None or header.origin is None or not model_path(folder, header.id).exists():
        if not header.private:
            header.summary.encoding.encode(table, needed)  # This raises an error that names the missing column.
        cause = "This model's support vectors stay with its parties, so it scores only through their study."
        remedy = "Name your member's folder with --study. A simulated study ends with its command: there, use --test."
        raise BadInput(cause, remedy)
    membership = Membership.load(folder)
    if membership.me == membership.study.coordinator:
        lacking = [] if header.private else [quoted(name) for name in needed.values() if not table.has(name)]
        raise BadInput(f"{table.source} has no column {listed(lacking, 10)}. " * bool(lacking) + FROM_A_PARTY)
    return membership


def _when_unheard(membership: Membership, query: Query, asking: Asking) -> Callable[[], None]:
    absent = Unreachable("it is not answering queries.", RUN_SERVE, member=membership.study.coordinator.name)

    def unheard() -> None:
        if asking.stand_in:
            asking.stand_in(membership.me.name, query)
        elif asking.fallback and asking.wait is None:
            raise absent
        else:
            asking.say(f"{absent} Waiting up to {asking.seconds:g} s.")

    return unheard
