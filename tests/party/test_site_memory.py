"""A party holds each number of a Parquet table once."""

import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

from ppsvm.column_roles import ColumnRoles
from ppsvm.simulation.split import Split, split
from ppsvm_common.dictionary.entries import Dictionary
from ppsvm_common.tables import read_table
from ppsvm_common.tables.parquet import write_parquet
from ppsvm_party.site import Site

ROWS, COLUMNS = 100_000, 32


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
@pytest.mark.parametrize("cohort", [{}, {"x0": {"above": -2000}}])
def test_a_split_parquet_table_takes_about_eight_bytes_a_cell(tmp_path, dtype, cohort):
    cells = np.random.default_rng(0).normal(0, 1000, (COLUMNS, 2 * ROWS)).astype(dtype)
    columns = {f"x{at}": each for at, each in enumerate(cells)}
    write_parquet(tmp_path / "all.parquet", columns | {"label": np.where(cells[1] > 0, "yes", "no")})
    roles = ColumnRoles(label="label", dictionary=Dictionary.parse({"cohort": cohort}, "the dictionary"))
    split(read_table(tmp_path / "all.parquet"), roles, Split(partition="horizontal", parties=2), tmp_path)

    arrow_before = pa.total_allocated_bytes()
    tracemalloc.start()
    try:
        (own,) = Site.open(tmp_path / "party-1").tables
        for name in columns:
            own.table.numbers(name)
        peak = tracemalloc.get_traced_memory()[1] + pa.total_allocated_bytes() - arrow_before
    finally:
        tracemalloc.stop()
    assert peak < 11.5 * ROWS * COLUMNS

    rows = own.table.numbers("id").astype(int) - 1
    assert (len(rows) < ROWS) == bool(cohort)
    np.testing.assert_array_equal(own.table.column("x5").take(np.arange(len(rows))), cells[5, rows], strict=True)
    np.testing.assert_array_equal(own.table.numbers_at("x5", np.array([900, 3])), cells[5, rows[[900, 3]]])
