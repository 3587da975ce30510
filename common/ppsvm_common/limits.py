"""Stated limits, well above real use. Past one, the work is refused before its memory is taken."""

MAX_ROWS = 20_000_000  # Of one table.
MAX_COLUMNS = 50_000  # Of one table.
MAX_CELLS = 500_000_000  # Rows times columns.
MAX_TABLE_BYTES = 8 * 2**30  # One table's file, once unpacked.
MAX_LINE_BYTES = 16 * 2**20
MAX_FEATURES = 100_000  # Columns after encoding.
MAX_LEVELS = 10_000  # Distinct values of one text column.
MAX_LEVEL_BYTES = 240  # One level, label or column name, in UTF-8.
MAX_CLASSES = 1_000
MAX_MAP_WIDTH = 1024  # Features of a non-linear kernel on shares.
MAX_PARTIES = 64
MAX_FOLDS = 100
MAX_GRID_VALUES = 100  # Of C, and of gamma.
MAX_JOB_EPSILON = 1e6
MAX_BUDGET_EPSILON = 1e12  # Enough for a million jobs of the largest epsilon.
