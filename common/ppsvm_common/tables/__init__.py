"""Read one site's table, in whichever format it was saved."""

from ppsvm_common.tables.formats import read_table
from ppsvm_common.tables.table import Categories, Table

__all__ = ["Categories", "Table", "read_table"]
