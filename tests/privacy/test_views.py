"""What each side sees of a real job: the opens that docs/shares.md lists, and otherwise noise."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest, chisquare

from ppsvm_common.mpc import DealerRole, PartyRole
from tests.support.memory import run_program
from tests.support.secure_jobs import table, train

PARTIES = 3
CHANCE = 1e-9  # Masks cannot be seeded, so a sound run fails each test this rarely.
CELLS, LABELS = table(900, 6)


def is_uniform(arrays):
    """Each of a word's eight bytes, and the top byte of the step from word to word; and no word comes twice."""
    words = np.concatenate([array.reshape(-1) for array in arrays])
    columns = [*words.view(np.uint8).reshape(-1, 8).T, (np.diff(words) >> np.uint64(56)).astype(np.uint8)]
    flat = all(chisquare(np.bincount(column, minlength=256)).pvalue > CHANCE for column in columns)
    return flat and np.diff(np.sort(words)).all()


@pytest.fixture(scope="module", params=["horizontal", "vertical"])
def job(request):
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
        for name in ("split", "split_cells", "show_blinded"):
            spy(patch, DealerRole, name)
        spy(patch, PartyRole, "deal")
        train(CELLS, LABELS, request.param, PARTIES, log)
    return log, results


def test_jobs_send_just_the_messages_that_the_docs_list():
    page = (Path(__file__).parents[2] / "docs" / "shares.md").read_text(encoding="utf-8")
    log = []
    for kernel in ("linear", "rbf", "poly"):
        train(*table(300, 3), "vertical", 2, log, kernel=kernel, max_weights=75)
    assert {tag for _, _, tag, _ in log} == set(re.findall(r"^\| `(\w+/[^`]+)` \|", page, re.MULTILINE))
    bits = [(tag, array) for _, _, tag, array in log if tag.startswith("open/") and tag != "open/weights"]
    assert all(array.size == (3 if "column" in tag else 1) and array.max() <= 1 for tag, array in bits)
    assert [tag for party, _, tag, _ in log if party == 0].count("open/weights") == 3


def test_all_that_the_coordinator_receives_is_uniform(job):
    log, _ = job
    assert is_uniform(array for _, direction, _, array in log if direction == "sent")


def test_the_coordinators_totals_are_uniform(job):
    _, results = job
    assert is_uniform(results["split", None] + results["split_cells", None])


@pytest.mark.parametrize("honest", range(PARTIES))
@pytest.mark.parametrize(("method", "combine"), [("deal", np.add), ("deal/xor", np.bitwise_xor)])
def test_what_all_parties_but_one_can_put_together_is_uniform(job, honest, method, combine):
    _, results = job

    def pooled(parties):
        return [combine.reduce(terms) for terms in zip(*(results[method, party] for party in parties), strict=True)]

    assert is_uniform(pooled(set(range(PARTIES)) - {honest}))
    assert not is_uniform(pooled(range(PARTIES)))


def test_only_the_last_party_receives_more_than_the_opens(job):
    log, _ = job
    received = [(party, tag) for party, direction, tag, _ in log if direction == "received"]
    assert {party for party, tag in received if not tag.startswith("open/")} == {PARTIES - 1}


@pytest.mark.parametrize("value", [0, -1, 5 << 20, -(1 << 31)])
def test_the_blinded_test_looks_alike_whatever_is_compared(value, monkeypatch):
    seen, show = [], DealerRole.show_blinded

    async def recorded(self, term):
        seen.append(await show(self, term))
        return seen[-1]

    async def program(engine):
        secret = engine.constant(np.full(40_000, value).view(np.uint64))
        await engine.open(await engine.is_negative(secret, 31), "signs")

    monkeypatch.setattr(DealerRole, "show_blinded", recorded)
    run_program(program, PARTIES)
    blinded = seen[0].view(np.uint8).reshape(-1, 8)
    zeros = blinded == 0
    assert zeros.sum(axis=1).max() == 1
    assert binomtest(int(zeros.sum()), len(zeros)).pvalue > CHANCE
    assert chisquare(zeros.sum(axis=0)).pvalue > CHANCE
    assert chisquare(np.bincount(blinded[~zeros])[1:]).pvalue > CHANCE
    assert abs(np.mean(blinded[:, 0] == blinded[:, 1]) - 0.875 / 255) < 0.002


def explained(guess, truth):
    """The part of the truth's variance that the best linear map of a guess explains."""
    fitted = guess @ np.linalg.lstsq(guess, truth, rcond=None)[0]
    return 1 - ((truth - fitted) ** 2).sum() / (truth**2).sum()


def test_reconstructions_that_break_published_gram_blocks_find_nothing(job):
    log, results = job
    known, hidden = CELLS[:30], CELLS[30:]

    def from_cross_block(block):
        return explained(np.linalg.lstsq(known, block, rcond=None)[0].T, hidden)

    assert from_cross_block(known @ hidden.T) > 0.999
    masked_table = results["split_cells", None][0].view(np.int64) / 2.0**63
    assert from_cross_block(masked_table[:30] @ masked_table[30:].T) < 0.05
    assert explained(masked_table, np.c_[CELLS, 2 * LABELS - 1]) < 0.05
    dealt = np.concatenate([array.reshape(-1) for _, _, tag, array in log if tag == "shares/dealt"]).view(np.int64)
    for start in range(0, len(dealt) - 30 * len(hidden), 10_000):
        assert from_cross_block(dealt[start : start + 30 * len(hidden)].reshape(30, -1) / 2.0**63) < 0.05
