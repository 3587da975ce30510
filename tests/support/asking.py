"""Real default jobs, in which a test chooses the coordinator's queries."""

import asyncio
import contextlib
from unittest import mock

import numpy as np

from ppsvm_common.data.encoding import Encoding, NumberColumn, Summary, TextColumn
from ppsvm_common.options import SvmOptions
from ppsvm_common.sums.queries import Batch, Encode, Levels, Names, Sum
from ppsvm_coordinator.jobs import train
from ppsvm_coordinator.plan import Request
from ppsvm_coordinator.private.train import PrivateJob
from ppsvm_coordinator.protocol.session import Watch
from tests.support.row_sums import linear_map

LINEAR = Request(options=SvmOptions(kernel="linear", solver="surrogate"), dp_epsilon=20)


class _Done(Exception):
    pass


def ask(study, script, request=LINEAR, observer=None):
    """Return the result of `await script(job)`, which runs in place of the trainer. No model is published."""
    results = []

    async def run(job):
        results.append(await script(job))
        raise _Done

    with mock.patch.object(PrivateJob, "run", run), contextlib.suppress(_Done):
        asyncio.run(asyncio.wait_for(train(study.membership, request, Watch(observer=observer)), 60))
    return results[0]


async def put(sums, query):
    """Send any query by the method for its kind."""
    ways = {Sum: sums.total, Names: sums.name, Levels: sums.count, object: sums.tell}
    await next(way for kind, way in ways.items() if isinstance(query, kind))(query)


async def map_to_constants(job, constants, batch=None):
    """Give every row of `patients` these features, so that the true sums are plain to see."""
    columns = [
        NumberColumn(name=column.name, present=1, mean=0, deviation=1)
        if column.kind == "number"
        else TextColumn(name=column.name, counts={})
        for column in job.task.columns
    ]
    encoding = Encoding(rows=job.sums.rows, scale="standard", columns=tuple(columns))
    await job.sums.tell(Encode(summary=Summary(encoding=encoding, classes=("fair", "good"), class_counts=(1, 1))))
    features = linear_map(np.vstack([np.zeros((encoding.features, len(constants))), constants]))
    await job.sums.tell(features.model_copy(update={"batch": batch or Batch()}))
