"""Size a job for every member, and refuse as each would. That is done again whenever more of its shape is known."""

import dataclasses

from ppsvm_common.data.encoding import Encoding
from ppsvm_common.errors import Refused
from ppsvm_common.limits import usable_memory
from ppsvm_common.study.shape import Holding, Shape
from ppsvm_common.sums.oversize import check_machine, check_party, check_simulation
from ppsvm_common.sums.sizing import Sizes
from ppsvm_coordinator.plan import Plan
from ppsvm_coordinator.refusals import joint_refusal, noting

_RESERVED_ADDRESSES = 1.25e9  # Fewer than a party's, since the coordinator reads no table.


def holdings(plan: Plan, shape: Shape) -> dict[str, Holding]:
    return {name: shape.holding(at, each.tables) for at, (name, each) in enumerate(plan.described.items())}


def expected_bytes(plan: Plan) -> float:
    """What the whole job is likely to send, as far as that is known before it opens."""
    return Sizes(plan.likely).of_coordinator(list(holdings(plan, plan.likely).values())).traffic


def check_size(plan: Plan, shape: Shape) -> None:
    sizes, held, refusals = Sizes(shape), holdings(plan, shape), list[Refused]()
    parties = list(held.values())
    if plan.request.simulated:
        check_simulation(shape, parties)
    for name, own in held.items():
        with noting(refusals, name):
            check_party(sizes, own, plan.described[name].policy)
    if refusals:
        raise joint_refusal(refusals)
    room = usable_memory(reserved=_RESERVED_ADDRESSES)
    check_machine(shape, lambda it: Sizes(it).of_coordinator(parties), room, " at the coordinator")


def check_matched(plan: Plan, rows: int, classes: int | None = None, encoding: Encoding | None = None) -> None:
    """Check a job whose rows are matched, with its classes and its encoding if those have been found."""
    shape = dataclasses.replace(plan.least, rows=rows)
    check_size(plan, shape if classes is None else shape.encoded(classes, encoding))
