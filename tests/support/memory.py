"""A coordinator and its parties in one process, over in-memory links."""

import asyncio
import itertools

import numpy as np

from ppsvm_common.mpc import DealerRole, Engine, PartyRole
from ppsvm_common.net.channel import Channel
from ppsvm_common.net.contexts import CoordinatorContext, PartyContext, together
from ppsvm_common.net.prg import Prg
from tests.support.links.memory_link import MemoryLink


def wire(parties, log=None):
    """Every role's context, with fresh keys. `log` collects (party, direction, tag, array) as each party sees it."""
    group = Prg.fresh().key
    pair_keys = {frozenset(pair): Prg.fresh().key for pair in itertools.combinations(range(parties), 2)}
    channels, dealt, party_ends = [], [], []
    for index in range(parties):
        near, far = MemoryLink.pair()
        dealt.append(Prg.fresh())
        channels.append(Channel(near, f"party-{index + 1}"))
        observer = None if log is None else lambda *message, index=index: log.append((index, *message))
        channel = Channel(far, "coordinator", observer=observer)
        pairs = {other: Prg(pair_keys[frozenset((index, other))]) for other in range(parties) if other != index}
        party_ends.append(PartyContext(channel, index, parties, Prg(group), Prg(dealt[-1].key), pairs))
    return CoordinatorContext(channels, dealt), party_ends


def run_roles(as_coordinator, as_party, parties, log=None):
    """The results of `as_coordinator(dealer_end)` and of each `as_party(party_end)`, in that order."""

    async def run():
        dealer_end, party_ends = wire(parties, log)
        return await together([as_coordinator(dealer_end), *map(as_party, party_ends)])

    return asyncio.run(run())


def run_program(program, parties, log=None):
    """The results of `program(engine)` at every role, the coordinator's first."""
    return run_roles(
        lambda dealer_end: program(Engine(DealerRole(dealer_end))),
        lambda party_end: program(Engine(PartyRole(party_end))),
        parties,
        log,
    )


def secret(engine, values):
    """The last party's input."""
    elements = np.array(values, np.int64).view(np.uint64)
    return engine.input(elements if engine.role.index == engine.role.parties - 1 else None, elements.shape)


def opened(program, parties):
    async def run(engine):
        return [(await engine.open(result, "result")).view(np.int64) for result in await program(engine)]

    first, *others = run_program(run, parties)
    assert all(all(map(np.array_equal, first, other)) for other in others)
    return first
