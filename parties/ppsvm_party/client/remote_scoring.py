"""Have a study score rows: its parties hold the support vectors, or some of the rows' columns."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.errors import BadInput, Unreachable
from ppsvm_common.study.config import Membership
from ppsvm_common.study.job import Query
from ppsvm_common.study.model_file import Model, model_path
from ppsvm_common.tables import Table
from ppsvm_common.text import listed, quoted
from ppsvm_party.protocol.new_rows import pack_rows
from ppsvm_party.pseudonyms import digest_ids
from ppsvm_party.store.queries import Queries

FROM_A_PARTY = (
    "Rows to score through a study come from a party, never from the coordinator. Run "
    '"ppsvm predict" at a party while the coordinator runs "ppsvm study answer". A model scores offline, given every '
    "column, if it was trained with --disclose model, --disclose exact-model or --kernel linear."
)


def score_remotely(
    model: Model,
    table: Table,
    wanted: dict[int, str],
    folder: Path | None,
    wait: float,
    on_query: Callable[[int, Query], None] | None,
) -> tuple[Floats, dict[int, str]]:
    """`table` and `wanted` are from `read_locally`. Return the scores, and those of `wanted` that the table has."""
    header = model.header
    encoding = header.summary.encoding
    if folder is None or header.origin is None or not model_path(folder, header.id).exists():
        if not header.private:
            encoding.encode(table, wanted)  # This raises an error that names the missing column.
        cause = "This model's support vectors stay with its parties, so it scores only through their study."
        remedy = "Name your member's folder with --study. A simulated study ends with its command: there, use --test."
        raise BadInput(cause, remedy)
    membership = Membership.load(folder)
    study = membership.study
    if membership.me == study.coordinator:
        lacking = [] if header.private else [quoted(name) for name in wanted.values() if not table.has(name)]
        raise BadInput(f"{table.source} has no column {listed(lacking, 10)}. " * bool(lacking) + FROM_A_PARTY)

    sources = {index: name for index, name in wanted.items() if table.has(name)}
    lacking = [name for index, name in wanted.items() if index not in sources]
    if lacking and study.partition == "horizontal":
        encoding.encode(table)  # This raises an error that names the missing column.
    if lacking and not table.has(study.id_column):
        nor = f"nor the id column {quoted(study.id_column)} by which another party could supply it"
        raise BadInput(f"{table.source} has no column {quoted(lacking[0])}, {nor}.")
    features = np.full((table.rows, encoding.features), np.nan)
    features[:, encoding.features_of(list(sources))] = encoding.encode(table, sources)
    rows = pack_rows(features, digest_ids(table.ids(study.id_column)) if lacking else None)

    queries = Queries(folder)
    with queries.submitted(header.id, rows) as query:
        if on_query:
            on_query(study.party_names.index(membership.me.name), query)
        deadline = time.monotonic() + wait
        while (scores := queries.scores(query)) is None:
            if time.monotonic() > deadline:
                remedy = 'Check that this party\'s daemon runs, and ask the coordinator to run "ppsvm study answer".'
                raise Unreachable(f"No scores came within {wait:g} s.", remedy)
            time.sleep(0.05)
        return scores, sources
