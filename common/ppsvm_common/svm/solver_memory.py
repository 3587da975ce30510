"""The memory of the solvers that work in the clear: in `fit`, and at the coordinator under `--disclose kernel`."""

from ppsvm_common.compute.threads import CORES
from ppsvm_common.options import SvmOptions
from ppsvm_common.svm.selection import Selection

CACHE_BYTES = 256 << 20  # Of kernel rows, for each problem that is being solved.


def solver_memory(rows: int, features: int, classes: int, options: SvmOptions, selection: Selection | None) -> float:
    """Count the bytes at the peak, with the encoded table itself. The factors are measured."""
    table, outputs = 8.0 * rows * features, options.outputs(classes)
    if options.kernel == "linear":
        working = (3 if options.solver == "surrogate" else 4) * table + 150 * rows + 8 * min(rows, features) ** 2
    else:
        paired = 2 * rows / max(2, classes) if options.solver != "surrogate" else rows
        working = 3 * table + 200 * rows + min(CACHE_BYTES, paired**2 / 100)
    # Each output keeps its solution, and the model has a coefficient for each row and class.
    working += 4000 * outputs + 70 * rows * options.coefficients_per_row(classes)
    if selection is None:
        return table + working + 24 * min(rows, 1000) * outputs
    scores = 8 * rows * outputs * (max(1, len(selection.C)) + 4)
    return table + scores + min(CORES, selection.splits) * (table + working)
