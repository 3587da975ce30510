"""Whether this machine can hold a simulated job, before its daemons are started."""

from ppsvm.simulation.owner import WholeTable
from ppsvm.simulation.split import Split
from ppsvm_common.study.job import Training
from ppsvm_common.study.shape import Holding, Shape
from ppsvm_common.sums.oversize import check_simulation
from ppsvm_coordinator.plan import Request


def check_room(owner: WholeTable, how: Split, request: Request) -> None:
    """Size the job at its least, with the table cut evenly. It is sized again as it runs."""
    columns, _ = owner.roles.plan(owner.read, owner.columns)
    fields = {name: getattr(request, name) for name in ("disclose", "options", "selection")}
    floors = how.policy.model_dump(include={"min_rows", "min_rows_per_weight"})
    task = Training.model_construct(columns=columns, **fields, **floors)
    rows, parties, horizontal = owner.read.table.rows, how.parties, how.partition == "horizontal"
    part, cell_bytes = 1 / parties if horizontal else 1.0, owner.read.table.cell_bytes
    own = Holding(part, 1 / parties, round(part * rows), cell_bytes * rows * len(columns) // parties, is_last=False)
    shape = Shape(task, horizontal, parties, rows, (1,) * len(columns), 2 * request.options.classifies)
    check_simulation(shape, [own] * parties)
