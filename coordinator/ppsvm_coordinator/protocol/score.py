"""Score the rows that a party has left waiting, where the support vectors or some columns are at other parties."""

import dataclasses
from itertools import starmap

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.data.blocks import DataLayout, Region
from ppsvm_common.errors import BadInput
from ppsvm_common.mpc import DealerRole, Engine
from ppsvm_common.net.channel import Channel
from ppsvm_common.net.contexts import CoordinatorContext, together
from ppsvm_common.secure_svm.predict import score_for
from ppsvm_common.study.config import Membership, StudyConfig
from ppsvm_common.study.job import Job, Query, Scoring, new_id
from ppsvm_common.study.model_file import Header, Model, model_path
from ppsvm_common.svm.predictor import Predictor
from ppsvm_common.text import quoted
from ppsvm_coordinator.plan import PlannedTable
from ppsvm_coordinator.protocol.align import Matching
from ppsvm_coordinator.protocol.gram import Assembly
from ppsvm_coordinator.protocol.labels import gather_by_row
from ppsvm_coordinator.protocol.session import Session, Watch
from ppsvm_coordinator.protocol.summarize import agree_bound

_MAX_BLOCKS = 1000


async def waiting_queries(membership: Membership) -> list[tuple[int, Query]]:
    """Each with the party that asked."""
    async with Session(membership) as session:
        descriptions = await session.describe()
    return [(party, query) for party, description in enumerate(descriptions) for query in description.queries]


async def answer(membership: Membership, client: int, query: Query, watch: Watch | None = None) -> None:
    model = Model.load(model_path(membership.folder, query.model))
    task = Scoring(client=client, query=query, private=model.header.private)
    async with Session(membership, watch) as session:
        await session.describe()
        job = Job(id=new_id(), study=session.study.fingerprint(), task=task)
        await session.run(job, lambda: _run(session, model, task))


async def _run(session: Session, model: Model, task: Scoring) -> None:
    header, summary = model.header, model.header.summary
    async with session.step("Align") as context:
        matching, client_columns = await _find_new_rows(context, session.study, header, task.client)
        bound_bits = await agree_bound(context)
        if task.private:
            features = summary.encoding.features
            layouts = await together(_receive_layout(channel, summary.rows, features) for channel in context.channels)
    new = matching.layouts(summary.encoding)
    if not task.private:
        async with session.step("Score") as context:
            await score_for(task.client, Engine(DealerRole(context)), new, model, matching.rows, bound_bits)
        return

    for layout, below in zip(layouts, new, strict=True):
        layout.regions.extend(Region(summary.rows + region.rows, region.features) for region in below.regions)
    plan = header.scoring_plan(task.client, client_columns, matching.rows, bound_bits, session.public)
    rows = await Assembly(plan, layouts).assemble(session)
    async with session.step("Score") as context:
        targets = await gather_by_row(context, layouts, "labels/targets")
        coefficients = await gather_by_row(
            context, layouts, "model/coefficients", model.predictor.coefficients.shape[1]
        )
        predictor = _restore(model.predictor, rows[: summary.rows], targets, coefficients)
        scores = await session.compute("Evaluate", lambda _: predictor.scores(rows[summary.rows :]))
        await context.channels[task.client].send("scores", scores)


async def _find_new_rows(
    context: CoordinatorContext, study: StudyConfig, header: Header, client: int
) -> tuple[Matching, list[int]]:
    """Match the asker's rows with the tables that supply its missing columns. Also returns the columns it has."""
    assert header.origin is not None  # The parties hold only models that their study trained.
    columns = header.origin.columns
    wanted = await context.channels[client].receive("new/wanted", (len(columns),), np.uint8)
    own = np.flatnonzero(wanted == 0).tolist()

    async def tables_of(party: int, channel: Channel) -> list[PlannedTable]:
        if party == client:
            return [PlannedTable(party, own, answers=True)]
        await channel.send("new/wanted", wanted)
        held = await channel.receive("new/held", (range(_MAX_BLOCKS), len(columns)), np.uint8)
        return [PlannedTable(party, np.flatnonzero(table).tolist(), answers=False) for table in held]

    tables = [table for party in await together(starmap(tables_of, enumerate(context.channels))) for table in party]
    if lacking := set(range(len(columns))).difference(*(table.columns for table in tables)):
        column = columns[min(lacking)]
        others = " or ".join(study.party_names[party] for party in column.holders if party != client)
        advice = f", or ask {others} to list a table that has it under scoring_tables in party.toml" * bool(others)
        raise BadInput(f"No table has column {quoted(column.name)} for the rows to score. Add it to yours{advice}.")
    matching = await Matching.match(context, study, tables, columns, by_id=bool(wanted.any()))
    if matching.rows == 0:
        raise BadInput(f"The other parties know none of the rows to score: {matching.describe()}")
    await matching.announce(context)
    return matching, own


def _restore(public_part: Predictor, rows: Floats, targets: Floats, coefficients: Floats) -> Predictor:
    support, sizes = np.flatnonzero(coefficients.any(axis=1)), public_part.class_sizes
    if sizes is not None:
        classes = targets[support].astype(np.int64)
        support, sizes = support[np.argsort(classes, kind="stable")], np.bincount(classes, minlength=len(sizes))
    return dataclasses.replace(
        public_part, centres=rows[support], coefficients=coefficients[support], class_sizes=sizes
    )


async def _receive_layout(channel: Channel, rows: int, features: int) -> DataLayout:
    async def ascending(tag: str, limit: int) -> np.ndarray:
        indices = await channel.receive(tag, (range(limit + 1),), np.int64)
        if (np.diff(indices, prepend=-1, append=limit) <= 0).any():
            raise channel.violation(f'a "{tag}" that does not fit the model')
        return indices

    (blocks,) = (await channel.receive("layout/blocks", (1,), np.int64)).tolist()
    regions = [
        Region(await ascending("layout/rows", rows), await ascending("layout/features", features))
        for _ in range(min(blocks, _MAX_BLOCKS))
    ]
    return DataLayout(regions, await ascending("layout/labels", rows))
