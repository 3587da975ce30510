"""Record a real job's traffic. Every message passes through the coordinator, so its traffic is all that there is."""

from collections import Counter, defaultdict
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from ppsvm.event_loop import wait_for
from ppsvm_common.arrays import Floats
from ppsvm_common.data.blocks import DataLayout, Region
from ppsvm_common.errors import BadInput, NotConverged, PpsvmError, Refused
from ppsvm_common.mpc import DealerRole, Engine
from ppsvm_common.mpc.batches import TAG
from ppsvm_common.mpc.gram import SketchedGram
from ppsvm_common.mpc.gram_plan import GramPlan
from ppsvm_common.net.channel import Channel
from ppsvm_common.net.contexts import CoordinatorContext
from ppsvm_common.net.key_round import public_prg, transcript_of
from ppsvm_common.study.config import Membership
from ppsvm_common.study.description import Description
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.study.model_file import Model
from ppsvm_coordinator.jobs import train
from ppsvm_coordinator.plan import Request, plan_training
from ppsvm_coordinator.protocol.gram import GramFactor
from ppsvm_coordinator.protocol.session import Watch
from ppsvm_protos import party_pb2 as wire

# The solver's steps on shares can run to gigabytes. The cells travel first, so only this much of a stream is kept.
# A `kernel` job is kept whole, for `factor`. It has no such steps, so the sample's size bounds its traffic.
_KEPT_SHARES = 1 << 21
_Stream = tuple[str, str, str]  # The party, the direction as the coordinator names it, and the tag.


class Recording:
    """Runs one job. A job that is refused, or does not converge, has no model but still has its traffic."""

    def __init__(self, coordinator: Membership, request: Request) -> None:
        self.study, self.request = coordinator.study, request
        self.streams: dict[_Stream, list[NDArray[Any]]] = defaultdict(list)
        self._sizes: Counter[_Stream] = Counter()
        self.result: Model | PpsvmError
        try:
            self.result = wait_for(train(coordinator, request, Watch(observer=self.observe))).model
        except (BadInput, Refused, NotConverged) as error:
            self.result = error

    @property
    def model(self) -> Model:
        if isinstance(self.result, PpsvmError):
            raise self.result
        return self.result

    def observe(self, party: str, direction: str, tag: str, array: NDArray[Any]) -> None:
        stream = party, direction, tag
        if self._sizes[stream] < _KEPT_SHARES or not tag.startswith("shares/") or self.request.disclose == "kernel":
            self.streams[stream].append(array)
            self._sizes[stream] += array.size

    def sent(self, tag: str, party: str | None = None) -> list[NDArray[Any]]:
        """Return what was sent under this tag to one party, by default the first."""
        return self.streams.get((party or self.study.party_names[0], "sent", tag), [])

    def coordinator_view(self) -> list[Floats]:
        """Return each party's stream of each tag, and their total over the parties, in which masks may cancel."""
        received = self._joined("received", self.study.party_names)
        totals = []
        for streams in received.values():
            shortest = min(map(len, streams))
            totals.append(np.sum([stream[:shortest] for stream in streams], axis=0))
        return [*map(_signed, totals), *(_signed(stream) for streams in received.values() for stream in streams)]

    def parties_view(self) -> list[Floats]:
        """Return what all parties but one were sent. They include the first and the last, which get the most."""
        names = self.study.party_names
        sent = self._joined("sent", (*names[:-2], names[-1]))
        return [_signed(stream) for streams in sent.values() for stream in streams]

    def factor(self) -> Floats:
        """Work out a `kernel` job's factor of the Gram matrix, by running the coordinator's code on the recording."""
        names, summary = self.study.party_names, self.model.header.summary
        records = {name: self.streams[name, "received", Disclosure.DESCRIPTION][0].tobytes() for name in names}
        plan = plan_training(self.study, [Description.parse(records[name], name) for name in names], self.request)
        layouts = [DataLayout([], np.zeros(0, np.int64)) for _ in names]
        placed = (positions for name in names for positions in self.sent(Disclosure.POSITIONS, name))
        for table, positions in zip(plan.tables, placed, strict=True):
            region = Region(np.sort(positions[positions >= 0]), summary.encoding.features_of(table.columns))
            layouts[table.party].regions.append(region)
        keys = wire.KeyRound.FromString(self.sent("keys/all")[0].tobytes()).keys
        public = public_prg(transcript_of(self.sent(Disclosure.JOB)[0].tobytes(), [key.public_key for key in keys]))
        gram = SketchedGram(GramPlan.make(summary, plan.task.columns, self.model.header.kernel, public), layouts)
        channels = [cast(Channel, _Playback(self.streams[name, "received", TAG])) for name in names]
        engine = Engine(DealerRole(CoordinatorContext(channels, [])))
        return GramFactor.of(gram, wait_for(gram.open_to_coordinator(engine))).rows

    def _joined(self, direction: str, parties: tuple[str, ...]) -> dict[str, list[NDArray[Any]]]:
        """Join the ring elements and floats of each stream. The rest is public records, keys and row positions."""
        joined = defaultdict(list)
        for (party, way, tag), arrays in self.streams.items():
            if way == direction and party in parties and arrays[0].dtype in (np.uint64, np.float64):
                joined[tag].append(np.concatenate([array.ravel() for array in arrays]))
        return joined


def _signed(stream: NDArray[Any]) -> Floats:
    return stream.view(np.int64).astype(np.float64) if stream.dtype == np.uint64 else stream


class _Playback:
    """A channel that replays the shares that one party sent."""

    def __init__(self, shares: list[NDArray[Any]]) -> None:
        self._unread = iter(shares)

    async def receive(self, *_: object) -> NDArray[Any]:
        return next(self._unread).copy()
