"""Stated limits, well above real use. Past one, the work is refused before its memory is taken."""

import contextlib
import os
import re
from pathlib import Path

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
MAX_FITS = 100_000  # Of one search: its candidates times its folds.
MAX_JOB_EPSILON = 1e6
MAX_BUDGET_EPSILON = 1e12  # Enough for a million jobs of the largest epsilon.

NO_LIMIT = 1e18  # In bytes.
MEMORY_VARIABLE = "PPSVM_MEMORY_GB"
# Of a cap on the address space, so much goes to what threads and allocators reserve and never fill.
_RESERVED_ADDRESSES = 2.1e9
_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def usable_memory(part: float = 0.9, reserved: float = _RESERVED_ADDRESSES) -> float:
    """The bytes that this process may plan on: this `part` of the machine's, within its cgroup's and its own caps.

    It never rests on what is in use, which would tell of a party's cells. Only Linux says what there is.
    """
    if re.fullmatch(r"\d+\.?\d*", stated := os.environ.get(MEMORY_VARIABLE, "")):
        return float(stated) * 1e9
    machine = 1024 * _figure(Path("/proc/meminfo"), r"MemTotal:\s+(\d+)")
    addresses = _figure(Path("/proc/self/limits"), r"Max address space\s+(\d+)")
    # A cgroup is this process's own, so it needs room only for the error of an estimate.
    return min(part * machine, max(part, 0.75) * _cgroup_memory(), max(addresses - reserved, addresses / 4))


def _cgroup_memory() -> float:
    """The least limit of this process's group and those above it, in either version of cgroups."""
    files = []
    with contextlib.suppress(OSError):
        for kind, group in re.findall(r"^\d+:(memory|):/(.*)$", _OWN_CGROUPS.read_text(), re.MULTILINE):
            names = ["memory.limit_in_bytes"] if kind else ["memory.max", "memory.high"]
            files += [_CGROUPS / kind / each / name for each in (group, *Path(group).parents) for name in names]
    return min((_figure(file, r"(\d+)") for file in files), default=NO_LIMIT)


def _figure(path: Path, pattern: str) -> float:
    with contextlib.suppress(OSError):
        if found := re.search(pattern, path.read_text()):
            return float(found[1])
    return NO_LIMIT
