"""One job's use of the party's memory and link. The party sizes the job itself, before it takes the memory.

Every figure rests on a `Shape` or a query, so a refusal tells nothing of the cells.
"""

import contextlib
from collections.abc import Iterator
from typing import Self

from ppsvm_common.data.encoding import Summary
from ppsvm_common.errors import Refused
from ppsvm_common.mpc.costs import WORD
from ppsvm_common.net.channel import Channel, Direction
from ppsvm_common.secure_svm.costs import training_memory
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.study.job import Training
from ppsvm_common.study.shape import Shape
from ppsvm_common.sums.costs import Mapped, query_memory
from ppsvm_common.sums.oversize import check_party
from ppsvm_common.sums.queries import Features, Sum
from ppsvm_common.sums.sizing import Sizes, encoded_bytes
from ppsvm_common.text import in_bytes
from ppsvm_party.site import Site

_REMEDY = "Use a smaller job, or ask its owner to consider a higher limit in party.toml."
_OPEN: list["Room"] = []  # This process's jobs.


class Room:
    _shape: Shape

    def __init__(self, site: Site, task: Training) -> None:
        self._site, self._task, self._memory_limit = site, task, site.config.memory_limit
        self._idle = self._encoded = self._held = 0.0
        self._mapped = Mapped(0, 0)
        self._channels: list[Channel] = []

    @classmethod
    @contextlib.contextmanager
    def of(cls, site: Site, task: Training) -> Iterator[Self]:
        """What the job holds counts against the others' room until the block ends."""
        _OPEN.append(room := cls(site, task))
        try:
            yield room
        finally:
            _OPEN.remove(room)

    def fit_rows(self, rows: int) -> None:
        """Size the job at its least, before anything is charged or pooled."""
        self._fit(Shape.before_encoding(self._task, self._site.study, rows))

    def fit_summary(self, summary: Summary) -> None:
        self._fit(self._shape.encoded(len(summary.classes), summary.encoding))

    def fit_query(self, query: Features | Sum) -> None:
        """The job's options do not bind the coordinator's queries, so each is sized as it is."""
        if isinstance(query, Features):
            self._mapped = Mapped.of(query)
        self._hold(self._encoded + query_memory(self._shape, self._own_rows, self._mapped, query))

    def fit_width(self, width: int) -> None:
        """For the feature map that the coordinator announces in an exact job."""
        self._hold(self._encoded + training_memory(self._shape, width).party)

    def count(self, channel: Channel) -> None:
        """Hold the bytes that really pass in this step to the limits, before each array."""
        self._channels.append(channel)
        guard, limit = channel.guard, self._site.config.max_traffic_gb

        def counting(direction: Direction, tag: str, elements: int) -> None:
            if sum(each.traffic.bytes for each in self._channels) + elements > 1e9 * limit:
                raise Refused(f"dropped the job, which reached its max_traffic_gb = {limit:g}.", _REMEDY, public=True)
            if direction == "received":  # A model's bytes are copied as it is read. Other arrays have words, at most.
                self._hold(self._encoded + elements * (4 if tag == Disclosure.MODEL else WORD))
            guard(direction, tag, elements)

        channel.guard = counting

    def _fit(self, shape: Shape) -> None:
        own = shape.holding(self._site.index, [table.info for table in self._site.tables])
        size = check_party(Sizes(shape), own, self._site.config)
        self._shape, self._own_rows = shape, shape.rows * own.rows
        self._idle, self._encoded = size.idle, encoded_bytes(shape, own)
        self._hold(size.working)

    def _hold(self, working: float) -> None:
        others = sum(room._held for room in _OPEN if room is not self and room._site.folder == self._site.folder)
        needed, limit = self._idle + working, f"its max_memory_gb is {self._memory_limit / 1e9:.3g}"
        if needed > self._memory_limit:
            cause = f"refused the job; what it asks for would take about {in_bytes(needed)} of memory, and {limit}."
            raise Refused(cause, _REMEDY, public=True)
        if working > self._held and needed + others > self._memory_limit:
            cause = f"it is busy: the job would take about {in_bytes(needed)}, others hold {in_bytes(others)}"
            raise Refused(f"refused the job; {cause}, and {limit}.", "Try again later.", public=True)
        self._held = max(self._held, working)
