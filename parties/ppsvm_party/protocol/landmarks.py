"""A party's part in finding the landmarks of an exact-model job. The coordinator's is `ppsvm_coordinator.landmarks`."""

from ppsvm_common.data.blocks import LocalData
from ppsvm_common.data.encoding import Summary
from ppsvm_common.mpc import Engine, PartyRole
from ppsvm_common.net.contexts import PartyContext
from ppsvm_common.study.job import Training
from ppsvm_common.sums.exact import only_standardises, without_small_clusters
from ppsvm_common.sums.local_rows import WholeRows
from ppsvm_common.sums.queries import Batch, Clusters, Features, Finish, Spread
from ppsvm_party.policy.room import Room
from ppsvm_party.protocol.sums import map_rows, next_query, own_total

_NOT_NEEDED = "a query that the landmarks do not need"


async def answer_for_landmarks(
    context: PartyContext, task: Training, summary: Summary, local: LocalData, horizontal: bool, room: Room
) -> None:
    """Answer, without noise, for the covariance of the encoded columns and for rounds of k-means.

    The coordinator learns: the pooled covariance, and the sum of each cluster that has at least `min_rows` rows.
    A party learns: the queries, which follow from those. The guard limits how many of them are answered.
    """
    role, features = PartyRole(context), await next_query(context)
    if isinstance(features, Finish):  # The table is too wide for a covariance.
        return
    if not (isinstance(features, Features) and features.fits(summary) and only_standardises(features)):
        raise context.channel.violation(_NOT_NEEDED)
    _check_all_rows(context, features.batch)
    room.fit_query(features)
    rows = await map_rows(role, summary, WholeRows.of(local, summary.rows) if horizontal else local, features)

    while not isinstance(query := await next_query(context), Finish):
        if not (isinstance(query, Spread | Clusters) and query.rho is None and query.fits(*rows.sizes)):
            raise context.channel.violation(_NOT_NEEDED)
        _check_all_rows(context, query.batch)
        room.fit_query(query)
        own = await own_total(rows, query)
        if isinstance(query, Clusters):
            own = await without_small_clusters(Engine(role), own, features, task.min_rows)
        await role.flush()
        await context.contribute(query.tag, own)


def _check_all_rows(context: PartyContext, batch: Batch) -> None:
    """Without noise, the difference of two batches' sums could be one row's."""
    if batch.count > 1:
        raise context.channel.violation(_NOT_NEEDED)
