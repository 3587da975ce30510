"""Read one site's table, in whichever format it was saved."""

from ppsvm_common.tables.formats import read_table
from ppsvm_common.tables.options import FileOptions
from ppsvm_common.tables.table import Categories, Table

__all__ = ["Categories", "FileOptions", "Table", "read_table"]
