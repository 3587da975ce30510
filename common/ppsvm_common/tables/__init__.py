"""One site's table: reading it as people save it, and writing tables back."""

from ppsvm_common.tables.formats import read_table
from ppsvm_common.tables.table import MISSING_CODE, Categories, Table
from ppsvm_common.tables.writing import write_table

__all__ = ["MISSING_CODE", "Categories", "Table", "read_table", "write_table"]
