"""The noise that each group of members is left with, from the messages of real jobs and the keys that it holds.

Each statistical check fails once in 10^9 runs.
"""

import functools
from dataclasses import dataclass, field
from unittest import mock

import numpy as np
import pytest
from scipy import stats

from ppsvm_common.compute.ring import from_ring
from ppsvm_common.net.contexts import PartyContext
from ppsvm_common.net.prg import Prg
from ppsvm_common.sums.noise import Noise
from ppsvm_common.sums.queries import COUNT_BITS, Charge, Gradient, Levels, Magnitudes, Names
from ppsvm_common.sums.shared_rows import SharedRows
from ppsvm_party.protocol.sums import _Answers
from ppsvm_party.server import service
from tests.support.asking import ask, map_to_constants
from tests.support.studies import LocalStudy, patients

CHANCE, ROWS, RHO, WIDTH, STEPS = 1e-9, 60, 0.1, 4096, 8
COLUMNS = (0, 1, 2, 3, 4) * 88


@dataclass
class Release:
    """One sum. Only the test knows all the `parts`, which have no noise. The rest travelled, or is a member's own."""

    bits: int
    variance: float  # That which its cost pays for.
    total: np.ndarray = None
    parts: dict = field(default_factory=dict)  # By party, and by None for the coordinator's share.
    sent: dict = field(default_factory=dict)
    masks: dict = field(default_factory=dict)  # What the first party of a pair adds, by their common key.
    group_masks: dict = field(default_factory=dict)  # What a party would add if it hid its part by the group key.

    def _floats(self, elements):
        return from_ring(elements, self.bits).ravel()

    def noise_of(self, party):
        """As the party itself knows it."""
        masks = sum(mask for (first, _), mask in self.masks.items() if first == party)
        return self._floats(self.sent[party] - masks - self.parts[party])

    def left_to_coordinator(self, ally=None):
        """The noise on the other parties' total, once the coordinator has taken off all that it and its ally know."""
        others = [party for party in self.sent if party != ally]
        return self._floats(sum(self.sent[at] - self.masks.get((at, ally), 0) - self.parts[at] for at in others))

    def left_to_all_but(self, party):
        """At worst, the next query tells the parties the whole noisy total."""
        noise = self.total.ravel() - self._floats(sum(self.parts.values()))
        return noise - sum(self.noise_of(other) for other in self.sent if other != party)


@functools.cache
def _study(folder, partition, parties):
    policy = {"allow": "model", "dp_epsilon": 1000.0}
    study = LocalStudy(folder / f"{partition}-{parties}", patients(ROWS), partition, parties, **policy)
    if (partition, parties) == ("horizontal", 3):  # Its coordinator's ally is a given, and no longer a risk.
        for member in study.coordinator, *study.parties:
            study.study.model_copy(update={"hosted_by": "party-1"}).write_toml(member / "study.toml")
    return study


@pytest.fixture
def record(tmp_path_factory):
    return lambda partition, parties: releases_of(_study(tmp_path_factory.getbasetemp() / "noise", partition, parties))


def releases_of(study):
    """Ask for a column sum, for some gradients, and for the counts of levels that nobody has."""
    replaced, parties = study.study.partition != "horizontal", range(len(study.parties))
    releases, contexts, own_part, share = [], {}, _Answers._own_part, SharedRows.total

    async def note_part(answers, query):
        contexts[answers._context.index] = answers._context
        part = releases[-1].parts[answers._context.index] = await own_part(answers, query)
        return part.copy()

    async def note_share(rows, query):
        part = releases[-1].parts[rows._features.engine.role.index] = await share(rows, query)
        return part.copy()

    def observe(party, way, tag, array):
        if way == "received" and tag.startswith("noisy/") and array.dtype == np.uint64:
            releases[-1].sent[study.study.party_names.index(party)] = array

    async def script(job):
        async def release(query, sensitivity):
            releases.append(Release(query.bits, sensitivity**2 / (2 * RHO)))
            releases[-1].total = await job.sums.total(query)

        await job.sums.tell(Charge(rho=RHO * (STEPS + 2), purpose="model"))
        await release(Magnitudes(rho=RHO, columns=COLUMNS), (len(COLUMNS) * (1 + replaced)) ** 0.5)
        await map_to_constants(job, np.full(WIDTH, 1 / 64))
        for _ in range(STEPS):
            query = Gradient(rho=RHO, weights=np.zeros((WIDTH, 1, 1)), radius=1, class_weights=(0.5, 1))
            await release(query, 1 + replaced)
        await job.sums.name(Names(rho=RHO, columns=(5, 6)))
        absent = Levels(levels=tuple((5, str(level)) for level in range(8000)))
        nothing = {party: np.zeros(len(absent.levels), np.uint64) for party in parties}
        releases.append(Release(COUNT_BITS, 2 * (1 + replaced) / (2 * RHO), parts=nothing))
        releases[-1].total = await job.sums.count(absent)

    spies = mock.patch.object(_Answers, "_own_part", note_part), mock.patch.object(SharedRows, "total", note_share)
    with study.serving(), spies[0], spies[1]:
        ask(study, script, observer=observe)

    for party, context in contexts.items():
        group, pairs = Prg(context.group_prg.key), {other: Prg(prg.key) for other, prg in context.pair_prgs.items()}
        for each in releases:
            shape = each.total.shape
            each.group_masks[party] = group.share_of_zero("sum", shape, party, len(parties))
            for other, prg in pairs.items():
                each.masks[party, other] = prg.draw("sum", shape) if party < other else -prg.draw("sum", shape)
    # The test's own figure for the truth: half of the rows pull one way with a weight of 1, and half back with 0.5.
    np.testing.assert_allclose(from_ring(sum(releases[1].parts.values()), Gradient.bits), ROWS / 4 / 64, rtol=0.01)
    return {"columns": releases[:1], "rows": releases[1:-1], "levels": releases[-1:]}


def has_variance(releases, noise_in, multiple=1):
    noise = np.concatenate([noise_in(each) / (multiple * each.variance) ** 0.5 for each in releases])
    low, high = stats.chi2.interval(1 - CHANCE, len(noise))
    return low < noise @ noise < high


def groups_with_the_wrong_noise(releases, horizontal):
    parties = list(releases[0].sent)
    # In a horizontal study, the coordinator alone faces one more party's noise than it needs to.
    alone = len(parties) / (len(parties) - 1) if horizontal else 1
    found = {"coordinator": has_variance(releases, Release.left_to_coordinator, alone)}
    for at in parties:
        found[f"all but {at}"] = has_variance(releases, functools.partial(Release.left_to_all_but, party=at))
        if horizontal:
            with_ally = functools.partial(Release.left_to_coordinator, ally=at)
            found[f"coordinator and {at}"] = has_variance(releases, with_ally)
    return {group for group, right in found.items() if not right}


def bare_parts(release, ally):
    """The other parties whose noisy part shows under any mask that the coordinator and its ally can work out."""
    bare = set()
    for party in set(release.sent) - {ally}:
        for mask in 0, release.masks[party, ally], release.group_masks[party]:
            top_bytes = (release.sent[party] - mask - release.parts[party]).ravel() >> np.uint64(56)
            if stats.chisquare(np.bincount(top_bytes.astype(int), minlength=256)).pvalue < CHANCE:
                bare.add(party)
    return bare


@pytest.mark.parametrize("parties", [2, 3, 5])
@pytest.mark.parametrize("partition", ["horizontal", "vertical"])
def test_each_group_is_left_with_the_stated_noise(record, partition, parties):
    releases, horizontal = record(partition, parties), partition == "horizontal"
    for kind in "columns", "rows":
        assert not groups_with_the_wrong_noise(releases[kind], horizontal), kind
    for party in range(parties):
        # Each party's noise is Gaussian, and fresh for every sum. For the levels it is all that is needed.
        noise = np.array([each.noise_of(party) for each in releases["rows"]])
        assert stats.kstest(noise.ravel() / noise.std(), "norm").pvalue > CHANCE
        assert abs(np.corrcoef(noise) - np.eye(STEPS)).max() < 7 / WIDTH**0.5
        assert has_variance(releases["levels"], functools.partial(Release.noise_of, party=party))
    if horizontal and parties > 2:
        assert not any(bare_parts(each[0], ally) for each in releases.values() for ally in range(parties))


@pytest.mark.parametrize("partition", ["horizontal", "vertical"])
def test_without_the_coordinators_noise_the_parties_are_left_with_too_little(record, monkeypatch, partition):
    monkeypatch.setattr(Noise, "coordinator_fraction", 0)
    wrong = groups_with_the_wrong_noise(record(partition, 3)["rows"], partition == "horizontal")
    assert wrong == {"all but 0", "all but 1", "all but 2"}


def test_without_one_partys_noise_every_group_that_lacks_it_is_left_with_too_little(record, monkeypatch):
    start = _Answers.__init__

    def careless(answers, context, *job):
        start(answers, context, *job)
        if context.index == 1:
            answers._noise = mock.Mock(wraps=answers._noise, horizontal=True, party_fraction=0)

    monkeypatch.setattr(_Answers, "__init__", careless)
    wrong = groups_with_the_wrong_noise(record("horizontal", 3)["rows"], horizontal=True)
    assert wrong == {"coordinator", "all but 1", "coordinator and 0", "coordinator and 2"}


def test_under_the_group_keys_masks_a_host_would_see_each_partys_part(record, monkeypatch):
    async def contribute(context, tag, own):
        await context.channel.send(tag, context.hide(own))

    monkeypatch.setattr(PartyContext, "contribute", contribute)
    assert bare_parts(record("horizontal", 3)["rows"][0], ally=0) == {1, 2}


def test_a_horizontal_job_never_uses_the_group_key(tmp_path, monkeypatch):
    agree = service.agree_keys

    async def without_it(*terms):
        return (await agree(*terms))._replace(group=None)

    monkeypatch.setattr(service, "agree_keys", without_it)
    study = LocalStudy(tmp_path, patients(), parties=2, allow="model")
    with study.serving():
        assert study.train("--folds", 2, "--probability").code == 0
