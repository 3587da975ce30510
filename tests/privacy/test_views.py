"""What each side sees of a real job on shares: the entries of the table of disclosures, and otherwise noise."""

import itertools
from collections import defaultdict

import numpy as np
import pytest
from scipy.stats import binomtest, chisquare

from ppsvm_common.mpc import DealerRole, PartyRole
from ppsvm_common.net.prg import Prg
from ppsvm_common.options import SvmOptions
from ppsvm_common.study.disclosures import Disclosure, disclosed_by, traits_of
from tests.support.memory import run_program
from tests.support.secure_jobs import table, train

PARTIES = 3
CHANCE = 1e-9  # Masks cannot be seeded, so a sound run fails each test this rarely.
CELLS, LABELS = table(900, 6)
DEALS = [("deal", np.add), ("deal/xor", np.bitwise_xor)]


def is_uniform(arrays):
    """Each of a word's eight bytes, and the top byte of the step from word to word; and no word comes twice."""
    words = np.concatenate([array.reshape(-1) for array in arrays])
    columns = [*words.view(np.uint8).reshape(-1, 8).T, (np.diff(words) >> np.uint64(56)).astype(np.uint8)]
    flat = all(chisquare(np.bincount(column, minlength=256)).pvalue > CHANCE for column in columns)
    return flat and np.diff(np.sort(words)).all()


def switch_off(patch, stream, word=0):
    """Make every stream whose name begins so give one word over and over."""
    draw = Prg.draw

    def constant(self, name, shape):
        return np.full(shape, word, np.uint64) if name.startswith(stream) else draw(self, name, shape)

    patch.setattr(Prg, "draw", constant)


def recorded_job(split="horizontal", kernel="linear"):
    """The traffic, and by (method, party) what each role made of it with its keys."""
    log, results = [], defaultdict(list)

    def spy(patch, role, name):
        method = getattr(role, name)

        async def recorded(self, *arguments, **options):
            result = await method(self, *arguments, **options)
            results[name + "/xor" * len(options), self.index].append(result.copy())
            return result

        patch.setattr(role, name, recorded)

    with pytest.MonkeyPatch.context() as patch:
        for name in ("reveal_masked", "reveal_masked_cells", "show_blinded"):
            spy(patch, DealerRole, name)
        spy(patch, PartyRole, "deal")
        train(CELLS, LABELS, split, PARTIES, log, max_weights=60, kernel=kernel)
    return log, results


@pytest.fixture(scope="module", params=itertools.product(["horizontal", "vertical"], ["linear", "rbf"]), ids="-".join)
def job(request):
    return recorded_job(*request.param)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_a_job_opens_just_its_entries_of_the_table(kernel):
    log = []
    train(*table(300, 3), "vertical", 2, log, kernel=kernel, max_weights=75)
    listed = disclosed_by(traits_of("vertical", "exact-model", SvmOptions(kernel=kernel)))
    others = {"shares/masked", "shares/dealt"} | (
        set() if kernel == "linear" else {"public/landmarks", "public/retained", "public/whitening"}
    )
    assert {tag for _, _, tag, _ in log} == others | {entry for entry in listed if entry.startswith("open/")}
    bits = [(tag, array) for _, _, tag, array in log if tag.startswith("open/") and tag != Disclosure.WEIGHTS]
    assert all(array.size == 1 and array.max() <= 1 for tag, array in bits)
    assert [tag for party, _, tag, _ in log if party == 0].count(Disclosure.WEIGHTS) == 1


def sent(log):
    return [array for _, direction, _, array in log if direction == "sent"]


def totals(results):
    return results["reveal_masked", None] + results["reveal_masked_cells", None]


def pooled(results, method, combine, parties):
    return [combine.reduce(shares) for shares in zip(*(results[method, party] for party in parties), strict=True)]


def test_all_that_the_coordinator_receives_is_uniform(job):
    assert is_uniform(sent(job[0]))


def test_the_coordinators_totals_are_uniform(job):
    assert is_uniform(totals(job[1]))


@pytest.mark.parametrize("honest", range(PARTIES))
@pytest.mark.parametrize(("method", "combine"), DEALS)
def test_what_all_parties_but_one_can_put_together_is_uniform(job, honest, method, combine):
    assert is_uniform(pooled(job[1], method, combine, set(range(PARTIES)) - {honest}))
    assert not is_uniform(pooled(job[1], method, combine, range(PARTIES)))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_without_the_pads_that_cancel_the_coordinator_receives_more_than_noise(monkeypatch, kernel):
    switch_off(monkeypatch, "sum/")
    assert not is_uniform(sent(recorded_job("vertical", kernel)[0]))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_without_the_mask_the_coordinators_totals_are_not_uniform(monkeypatch, kernel):
    switch_off(monkeypatch, "shares/mask")
    assert not is_uniform(totals(recorded_job("vertical", kernel)[1]))


def test_without_the_dealers_seeds_the_last_party_receives_more_than_noise(monkeypatch):
    switch_off(monkeypatch, "shares/dealt")
    results = recorded_job()[1]
    assert not any(is_uniform(pooled(results, method, combine, [PARTIES - 1])) for method, combine in DEALS)


def test_only_the_last_party_receives_more_than_the_opens(job):
    log, _ = job
    received = [(party, tag) for party, direction, tag, _ in log if direction == "received"]
    assert {party for party, tag in received if not tag.startswith(("open/", "public/"))} == {PARTIES - 1}


def blinded_tests(patch, value):
    """The eight bytes that the coordinator forms in each of many comparisons, and the first party's shares of them."""
    seen, show, log = [], DealerRole.show_blinded, []

    async def recorded(self, share):
        seen.append(await show(self, share))
        return seen[-1]

    async def program(engine):
        secret = engine.constant(np.full(70_000, value).view(np.uint64))
        await engine.open(await engine.is_negative(secret, 31), "signs")

    patch.setattr(DealerRole, "show_blinded", recorded)
    run_program(program, PARTIES, log)
    first_party = sent(message for message in log if message[0] == 0)
    return seen[0].view(np.uint8).reshape(-1, 8), first_party[1]


def faults_of(blinded):
    zeros = blinded == 0
    holds = {
        "at most one zero": zeros.sum(axis=1).max() == 1,
        "half have a zero": binomtest(int(zeros.sum()), len(zeros)).pvalue > CHANCE,
        "at a uniform place": chisquare(zeros.sum(axis=0)).pvalue > CHANCE,
        "the rest are uniform": chisquare(np.bincount(blinded[~zeros], minlength=256)[1:]).pvalue > CHANCE,
        "and independent": abs(np.mean(blinded[:, 0] == blinded[:, 1]) - 0.875 / 255) < 0.002,
    }
    return {claim for claim, is_true in holds.items() if not is_true}


@pytest.mark.parametrize("value", [0, -1, 5 << 20, -(1 << 31)])
def test_the_blinded_test_looks_alike_whatever_is_compared(value, monkeypatch):
    blinded, one_partys = blinded_tests(monkeypatch, value)
    assert not faults_of(blinded)
    assert is_uniform([one_partys])


@pytest.mark.parametrize(
    ("stream", "word", "faults"),
    [
        ("shares/coins", 0, {"half have a zero", "at a uniform place"}),
        ("shares/factors", 0x0101010101010101, {"the rest are uniform", "and independent"}),
    ],
)
def test_without_its_coins_or_factors_the_blinded_test_shows_more(monkeypatch, stream, word, faults):
    switch_off(monkeypatch, stream, word)
    assert faults_of(blinded_tests(monkeypatch, 5 << 20)[0]) >= faults


def test_without_the_pads_that_cancel_a_partys_share_of_the_blinded_test_is_not_uniform(monkeypatch):
    switch_off(monkeypatch, "sum/")
    assert not is_uniform([blinded_tests(monkeypatch, 5 << 20)[1]])


def explained(guess, truth):
    """The part of the truth's variance that the best linear map of a guess explains."""
    fitted = guess @ np.linalg.lstsq(guess, truth, rcond=None)[0]
    return 1 - ((truth - fitted) ** 2).sum() / (truth**2).sum()


@pytest.mark.parametrize("split", ["horizontal", "vertical"])
def test_reconstructions_that_break_published_gram_blocks_find_nothing(split):
    log, results = recorded_job(split)
    known, hidden = CELLS[:30], CELLS[30:]

    def from_cross_block(block):
        return explained(np.linalg.lstsq(known, block, rcond=None)[0].T, hidden)

    assert from_cross_block(known @ hidden.T) > 0.999
    masked_table = results["reveal_masked_cells", None][0].view(np.int64) / 2.0**63
    assert from_cross_block(masked_table[:30] @ masked_table[30:].T) < 0.05
    assert explained(masked_table, np.c_[CELLS, 2 * LABELS - 1]) < 0.05
    dealt = np.concatenate([array.reshape(-1) for _, _, tag, array in log if tag == "shares/dealt"]).view(np.int64)
    for start in range(0, len(dealt) - 30 * len(hidden), 10_000):
        assert from_cross_block(dealt[start : start + 30 * len(hidden)].reshape(30, -1) / 2.0**63) < 0.05
