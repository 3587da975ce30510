"""Ask the parties for the sums without noise from which an exact-model job draws its landmarks."""

from ppsvm_common.arrays import Ring
from ppsvm_common.data.encoding import Summary
from ppsvm_common.net.contexts import CoordinatorContext
from ppsvm_common.secure_svm.inputs import MadeUpRows
from ppsvm_common.study.job import Training
from ppsvm_common.sums.exact import without_small_clusters
from ppsvm_common.sums.queries import Charge, Clusters, ColumnSum, Encode, Features, Finish, RowSum
from ppsvm_coordinator.landmarks import make_up_rows
from ppsvm_coordinator.protocol.align import Matching
from ppsvm_coordinator.protocol.sums import PartySums


async def find_landmarks(
    context: CoordinatorContext, task: Training, summary: Summary, matching: Matching
) -> MadeUpRows:
    sums = LandmarkSums(context, matching, summary, task.min_rows)
    made_up = await make_up_rows(sums, summary, task)
    await sums.tell(Finish())
    return made_up


class LandmarkSums(PartySums):
    """The sums without noise of an exact-model job, whose parties have already encoded their cells."""

    _features: Features

    def __init__(self, context: CoordinatorContext, matching: Matching, summary: Summary, min_rows: int) -> None:
        super().__init__(context, matching, None)
        self._summary, self._min_rows = summary, min_rows

    async def tell(self, query: Charge | Encode | Features | Finish) -> None:
        await super().tell(query)
        if isinstance(query, Features):
            self._features = query

    async def _own_part(self, query: ColumnSum | RowSum) -> Ring:
        own = await super()._own_part(query)
        if isinstance(query, Clusters):
            return await without_small_clusters(self._engine, own, self._features, self._min_rows)
        return own
