"""Refuse a job that is too large, with its figure and with the flag or the count that makes it so."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ppsvm_common.errors import BadInput, Refused
from ppsvm_common.limits import MEMORY_VARIABLE, usable_memory
from ppsvm_common.study.policy import Policy
from ppsvm_common.study.shape import Holding, Shape
from ppsvm_common.sums.sizing import Size, Sizes, simulated_size
from ppsvm_common.text import in_bytes, quoted

_FEW_FEATURES = 10


class Cause(NamedTuple):
    what: str
    remedy: str
    without: Shape


def check_party(sizes: Sizes, own: Holding, policy: Policy) -> Size:
    """A party calls this for itself, and the coordinator for each party before it charges a budget."""
    size = sizes.of_party(own)
    if size.memory > (limit := policy.memory_limit):
        what, needed = "memory", size.memory
        cause = _main_cause(sizes.shape, lambda it: Sizes(it).of_party(own).working)
        if size.idle > max(limit, size.working):
            cause = Cause("its daemon and its tables", "No job would fit, so do without it", sizes.shape)
    elif size.traffic > (limit := 1e9 * policy.max_traffic_gb):
        what, needed = "traffic", size.traffic
        cause = _main_cause(sizes.shape, lambda it: Sizes(it).of_party(own).traffic)
    else:
        return size
    raise Refused(
        f"refused the job; it would take about {in_bytes(needed)} of {what} there, mostly for {cause.what}, "
        f"and its max_{what}_gb is {limit / 1e9:.3g}.",
        f"{cause.remedy}, or ask its owner to consider max_{what}_gb = {_enough(needed):g} in party.toml.",
        public=True,
    )


def check_machine(shape: Shape, size_of: Callable[[Shape], Size], room: float, whose: str = "") -> None:
    """Refuse what this machine cannot hold."""
    if (needed := size_of(shape).memory) > room:
        cause = _main_cause(shape, lambda other: size_of(other).working)
        raise BadInput(
            f"The job would take about {in_bytes(needed)} of memory{whose}, mostly for {cause.what}, and this machine "
            f"has room for {in_bytes(room)}.",
            f"{cause.remedy}. If there is more memory, state it in {MEMORY_VARIABLE}.",
        )


def check_simulation(shape: Shape, parties: Sequence[Holding]) -> None:
    """A cap on the address space holds for each process alone. Here it is taken to be meant for all together."""
    check_machine(shape, lambda it: simulated_size(it, parties), usable_memory(reserved=0), " over all members")


def _main_cause(shape: Shape, figure: Callable[[Shape], float]) -> Cause:
    """Find what saves most when it is left out. Unless that is half, the job simply has many rows."""
    least, cause = min(((figure(each.without), each) for each in _causes(shape)), key=lambda pair: pair[0])
    rows = Cause(f"its {shape.rows:,} rows", "Use fewer rows", shape)
    return cause if least < figure(shape) / 2 else rows


def _causes(shape: Shape) -> Iterator[Cause]:
    task, selection = shape.task, shape.task.selection
    if selection and selection.candidates > 1:
        single = selection.model_copy(update={"C": (), "gamma": (), "gamma_factors": ()})
        grid = f"the {selection.candidates:,} candidates of --C and --gamma"
        yield Cause(grid, "Try fewer values", shape.with_task(selection=single))
    if selection and selection.splits > 1:
        flag = "--leave-site-out" if selection.leave_site_out else f"--folds {selection.splits}"
        held_out = selection.model_copy(update={"holdout": 0.2})
        yield Cause(flag, "Use fewer --folds or --holdout", shape.with_task(selection=held_out))
    if shape.classes > 2:
        remedy = "Make the study with --group, to join classes, or use --type epsilon-svr for a quantity"
        yield Cause(f"the label's {shape.classes:,} classes", remedy, replace(shape, classes=2))
    if task.goal == "model" and task.options.kernel != "linear":
        linear = shape.with_task(options=task.options.model_copy(update={"kernel": "linear"}))
        yield Cause(f"--kernel {task.options.kernel} on {shape.rows:,} rows", "Use --kernel linear", linear)
    if shape.parties > 3:
        yield Cause(f"its {shape.parties} parties", "Use fewer --parties", replace(shape, parties=2))
    widest = max(range(len(shape.widths)), key=shape.widths.__getitem__)
    named = f", {shape.widths[widest]:,} of them from {quoted(task.columns[widest].name)}"
    what = f"its {shape.features:,} encoded columns{named * (shape.widths[widest] > shape.features / 4 > 1)}"
    yield Cause(what, "Use --drop", replace(shape, widths=(min(shape.features, _FEW_FEATURES),)))


def _enough(needed: float) -> float:
    """In GB, rounded up to two digits."""
    unit = 10 ** (math.floor(math.log10(needed)) - 1)
    return float(math.ceil(needed / unit) * unit / 1e9)
