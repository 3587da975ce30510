"""Record a real job's traffic. Every message passes through the coordinator, so its traffic is all that there is."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppsvm.audit.equations import Equations, OpenedSum
from ppsvm.event_loop import wait_for
from ppsvm_common.arrays import Floats
from ppsvm_common.data.encoding import Summary
from ppsvm_common.errors import BadInput, NotConverged, PpsvmError, Refused
from ppsvm_common.study.config import Membership
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.study.model_file import Model
from ppsvm_common.sums.noise import Noise
from ppsvm_common.sums.queries import AnyQuery, Asked, Clusters, Features, Gradient, Spread, Sum
from ppsvm_coordinator.jobs import train
from ppsvm_coordinator.plan import Request
from ppsvm_coordinator.protocol.session import Watch

# The solver's steps on shares can run to gigabytes. The cells travel first, so only this much of a stream is kept.
_KEPT_SHARES = 1 << 21
_Stream = tuple[str, str, str]  # The party, the direction as the coordinator names it, and the tag.


class Recording:
    """Runs one job. A job that is refused, or does not converge, has no model but still has its traffic."""

    def __init__(self, coordinator: Membership, request: Request) -> None:
        self.study, self.request = coordinator.study, request
        self.streams: dict[_Stream, list[NDArray[Any]]] = defaultdict(list)
        self._sizes: Counter[_Stream] = Counter()
        self._totals: list[tuple[Floats, Floats]] = []
        self.result: Model | PpsvmError
        watch = Watch(observer=self.observe, gram=self._keep, opened=self._note)
        try:
            self.result = wait_for(train(coordinator, request, watch)).model
        except (BadInput, Refused, NotConverged) as error:
            self.result = error

    @property
    def model(self) -> Model:
        if isinstance(self.result, PpsvmError):
            raise self.result
        return self.result

    @property
    def summary(self) -> Summary | None:
        """The pooled figures. An exact job that ends without a model may still have given them out."""
        if isinstance(self.result, Model):
            return self.result.header.summary
        sent = self.sent(Disclosure.MOMENTS)
        return Summary.parse(sent[0].tobytes(), Disclosure.MOMENTS) if sent else None

    def observe(self, party: str, direction: str, tag: str, array: NDArray[Any]) -> None:
        stream = party, direction, tag
        if self._sizes[stream] < _KEPT_SHARES or not tag.startswith("shares/"):
            self.streams[stream].append(array)
            self._sizes[stream] += array.size

    def sent(self, tag: str, party: str | None = None) -> list[NDArray[Any]]:
        """Return what was sent under this tag to one party, by default the first."""
        return self.streams.get((party or self.study.party_names[0], "sent", tag), [])

    def opened_sums(self, *, by_coordinator: bool) -> list[OpenedSum]:
        """Return the noisy sums of the rows' features: before the coordinator adds its own noise, or after.

        A party is sent only the queries. But those hold the weights of every step, and a step can be undone.
        """
        noise, opened = Noise(len(self.study.parties), self.study.partition == "horizontal"), []
        features, totals = None, iter(self._totals)
        for query in self._queries():
            if isinstance(query, Features):
                features = query
            elif isinstance(query, Sum):
                seen, used = next(totals)
                if features and isinstance(query, Spread | Clusters | Gradient):
                    variance = noise.total(query) ** 2
                    variance -= by_coordinator * noise.coordinator_fraction * noise.needed(query) ** 2
                    opened.append(OpenedSum(features, query, seen if by_coordinator else used, variance**0.5))
        return opened

    def equations(self, like: Floats, *, by_coordinator: bool) -> Equations:
        """Return what a member knows of the rows, from a job under `model` or `exact-model`."""
        if self.request.disclose == "model":
            return Equations.of_sums(self.opened_sums(by_coordinator=by_coordinator))
        return Equations.of_weights(self.model, next(reversed(self.sent("public/whitening")), None), like)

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
        matrices = [each.ravel() for query in self._queries() for _, each in query if isinstance(each, np.ndarray)]
        asked = [np.concatenate(matrices)] if matrices else []
        return [*asked, *(_signed(stream) for streams in sent.values() for stream in streams)]

    def _queries(self) -> list[AnyQuery]:
        """Every party gets the same ones."""
        pairs = zip(self.sent("sums/query"), self.sent("sums/numbers"), strict=True)
        return [Asked.parse(text.tobytes(), "a recorded query", context=numbers).query for text, numbers in pairs]

    def _note(self, seen: Floats, used: Floats) -> None:
        self._totals.append((seen, used.copy()))  # The trainer may work on it in place.

    def _keep(self, factor: Floats) -> None:
        self.factor = factor  # What the coordinator of a `kernel` job makes of the shares.

    def _joined(self, direction: str, parties: tuple[str, ...]) -> dict[str, list[NDArray[Any]]]:
        """Join the ring elements and floats of each stream. The rest is public records, keys and row positions."""
        joined = defaultdict(list)
        for (party, way, tag), arrays in self.streams.items():
            if way == direction and party in parties and arrays[0].dtype in (np.uint64, np.float64):
                joined[tag].append(np.concatenate([array.ravel() for array in arrays]))
        return joined


def _signed(stream: NDArray[Any]) -> Floats:
    return stream.view(np.int64).astype(np.float64) if stream.dtype == np.uint64 else stream
