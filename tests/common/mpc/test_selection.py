"""Comparisons with edges, products with their bits, and tournaments, held to numpy."""

import numpy as np
import pytest

from ppsvm_common.mpc import Fixed
from ppsvm_common.mpc.argmax import Tournament, winners
from ppsvm_common.mpc.comparison import negative_bit
from tests.support.memory import opened, secret

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("parties", [2, 3, 5])
def test_one_table_compares_a_value_with_many_edges_and_a_bit_selects_exactly(parties):
    edges, prizes = np.array([-(2**20), -1, 0, 1, 77, 2**20]), RANDOM.integers(-(2**63), 2**63, (300, 1))
    values = np.concatenate([edges - 1, edges, RANDOM.integers(-(2**21), 2**21, 288)])

    async def program(engine):
        masking = (await engine.mask(secret(engine, values))).masking
        under = await negative_bit(engine.role, masking, 23, 0, edges.view(np.uint64))
        return await engine.share_bit(under), await engine.times_bit(await engine.mask(secret(engine, prizes)), under)

    bits, selected = opened(program, parties)
    assert np.array_equal(bits, values[:, None] < edges) and np.array_equal(selected, bits * prizes)


@pytest.mark.parametrize("players", [2, 3, 7, 26])
def test_the_first_of_the_highest_scores_wins(players):
    scores = RANDOM.integers(-4, 4, (200, players))

    async def program(engine):
        return [(await winners(Fixed(engine, secret(engine, scores)), 3)).secret]

    assert np.array_equal(opened(program, 3)[0], np.eye(players)[scores.argmax(axis=1)])


def test_scores_out_of_range_still_have_exactly_one_winner():
    scores = RANDOM.integers(-(2**63), 2**63, (200, 11))

    async def program(engine):
        played = await Tournament.play(await Fixed(engine, secret(engine, scores)).mask(), 20, 4)
        prize = await Fixed(engine, secret(engine, np.full((200, 1), 5))).mask()
        return played.best.secret, (await played.award(prize)).secret

    best, prizes = opened(program, 3)
    assert np.array_equal(np.sort(prizes), np.tile([0] * 10 + [5], (200, 1)))
    assert np.array_equal(best[:, 0], scores[prizes > 0])
