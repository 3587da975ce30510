"""Hu's method 5.1: the product of two parties' matrices."""

import numpy as np

from ppsvm.audit.baselines.members import PartyBlock, Views
from ppsvm.audit.baselines.transfer import Receiver, Sender
from ppsvm_common.arrays import Floats

# The thesis asks that s^t be too many sums to try: here 2^128.
LIST_LENGTH, SUMMANDS = 4, 64
# Random matrices are this much larger than what they hide. Floats then keep about ten digits of the product.
_SPREAD = 1e4


def method_5_1(first: PartyBlock, second: PartyBlock, views: Views) -> tuple[Floats, Floats]:
    """Return two additive shares of A B', one for each party.

    Source: Hu 2011, section 5.3, after Luo and Li 2005.
    Inputs: the first party, A; the second, B, with the same columns.
    The first party learns: t matrices X_j B' - R_j.
    The second party learns: t lists of s matrices, in each of which one is a summand X_j of A. They give A away.
    """
    random = np.random.default_rng()
    own_size, other_size = (float(abs(block.values).max(initial=0)) or 1.0 for block in (first, second))
    lists = random.uniform(-1, 1, (SUMMANDS, LIST_LENGTH, *first.values.shape))
    lists *= _SPREAD * own_size
    choices = random.integers(LIST_LENGTH, size=SUMMANDS)
    lists[-1, choices[-1]] = first.values - sum(lists[at, choice] for at, choice in enumerate(choices[:-1]))
    views.send(second.party, "lists", lists, first)

    shape = (len(first.rows), len(second.rows))
    first_sum, second_sum = np.zeros(shape), np.zeros(shape)
    for matrices, choice in zip(lists, choices, strict=True):
        mask = random.uniform(-1, 1, shape) * (other_size * float(abs(matrices).max(initial=0)))
        sender = Sender()
        receiver = Receiver(sender.point, int(choice))
        offers = sender.answer(receiver.request, ((matrix @ second.values.T - mask).tobytes() for matrix in matrices))
        chosen = np.frombuffer(receiver.open(offers[choice])).reshape(shape)
        views.send(first.party, "transferred", chosen, first, second)
        first_sum += chosen
        second_sum += mask
    return first_sum, second_sum
