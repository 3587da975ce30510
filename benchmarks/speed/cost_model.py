"""The product's cost model, at sizes that were not measured.

usage: python -m benchmarks.speed.cost_model
"""

from ppsvm_common.data.columns import Column
from ppsvm_common.options import SvmOptions
from ppsvm_common.study.job import Training
from ppsvm_common.study.shape import Holding, Shape
from ppsvm_common.sums.sizing import Sizes

# The link of the projections.
BYTES_PER_SECOND, ROUND_TRIP = 125e6, 0.04
PARQUET_CELL_BYTES = 9
# Rows, columns, parties, split, mode and kernel.
PROJECTIONS = [
    (10**7, 32, 3, "horizontal", "model", "linear"),
    (10**7, 32, 3, "horizontal", "kernel", "linear"),
    (10**7, 32, 3, "horizontal", "exact-model", "linear"),
    (10**6, 32, 3, "horizontal", "model", "rbf"),
    (10**6, 32, 3, "vertical", "model", "rbf"),
    (10**5, 64, 64, "horizontal", "model", "rbf"),
    (10**5, 64, 64, "vertical", "model", "rbf"),
]


def main() -> None:
    print(
        "| job | GB sent | rounds | GB at a party | GB at the coordinator | seconds on the link |\n" + "|---" * 6 + "|"
    )
    for rows, width, parties, split, mode, kernel in PROJECTIONS:
        horizontal = split == "horizontal"
        holders = tuple(range(parties if horizontal else 1))
        columns = [Column(name=f"x{at}", header=f"x{at}", kind="number", holders=holders) for at in range(width)]
        asked = {"disclose": mode, "options": SvmOptions(kernel=kernel), "rho": 1.0 if mode == "model" else None}
        task = Training(scale="standard", columns=columns, min_rows=10, min_rows_per_weight=4, **asked)
        part = 1 / parties if horizontal else 1
        own = Holding(part, 1 / parties, round(part * rows), PARQUET_CELL_BYTES * rows * width // parties, is_last=True)
        sizes = Sizes(Shape(task, horizontal, parties, rows, (1,) * width, 2, buys_figures=True))
        hub = sizes.of_coordinator([own] * parties)
        seconds = hub.traffic / BYTES_PER_SECOND + sizes.rounds * ROUND_TRIP
        figures = hub.traffic / 1e9, sizes.rounds, sizes.of_party(own).memory / 1e9, hub.memory / 1e9, seconds
        shown = " | ".join(f"{figure:,.0f}" if figure >= 10 else f"{figure:.2g}" for figure in figures)
        print(f"| {rows:,} x {width}, {parties} parties, {split}, `{mode}`, {kernel} | {shown} |")


if __name__ == "__main__":
    main()
