"""From a ledger of version 1, whose sketches could give rows and ids back, to the present one."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ppsvm_common.errors import MachineFault
from ppsvm_common.files import read_file
from ppsvm_party.policy.ledger import REVISION, SCORED, WEIGHTS, Ledger, Released, Scored
from ppsvm_party.store.ledger_files import write_record
from ppsvm_party.store.log_chain import highest

# The key comes first, since the sketches say nothing without it.
_OLD_NAMES = ("key", "release-*.json", "waiting.json", "scored-*.json")


def old_releases(ledger: Ledger) -> list[Path]:
    return sorted(ledger.folder.glob("release-*.json"))


def migrate(ledger: Ledger, max_queries: int) -> None:
    """Carry the counts over, and then erase the old files. After a crash at any point, it can simply run again.

    Version 1 knew nothing of the other parties' inputs, so the next exact job waits for the owner. Needs the lock.
    """
    known = highest(ledger.totals(), ledger.log.follow().totals)
    for path in ledger.folder.glob("scored-*.json"):
        if (name := SCORED + path.stem.removeprefix("scored-")) not in known:  # Or else it may be half erased.
            rows = _count(path, lambda fields: fields["rows"])
            known = {**known, name: max_queries if rows is None else rows}
    write_record(Scored.of(known), ledger.scored_path)
    if counted := [_count(path, _weights) for path in old_releases(ledger)]:
        weights = max(sum(filter(None, counted)), int(known.get(WEIGHTS, 0)))
        ledger.store(Released(revision=int(known.get(REVISION, 0)), earlier_weights=weights, migrated=True))
    ledger.log.append("migrated", sync=True, unreadable_files=counted.count(None), totals=ledger.totals())
    for path in old_files(ledger):
        _erase(path)


def old_files(ledger: Ledger) -> list[Path]:
    """List what is left of version 1, with the drafts that a killed daemon left."""
    patterns = [pattern for name in _OLD_NAMES for pattern in (name, f".{name}.*.tmp")]
    return [path for pattern in patterns for path in sorted(ledger.folder.glob(pattern))]


def _weights(fields: Any) -> Any:
    """Version 1 counted over all of a model's classifiers, so this figure can be too high but never too low."""
    return model["weights"] if (model := fields["release"]["model"]) else 0


def _count(path: Path, find: Callable[[Any], Any]) -> int | None:
    try:
        return max(0, int(find(json.loads(read_file(path)))))
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        return None


def _erase(path: Path) -> None:
    """Overwrite first, since unlinking alone leaves the bytes on the disk."""
    try:
        if not path.is_symlink():
            path.chmod(0o600)
            with open(path, "r+b") as file:
                file.write(bytes(path.stat().st_size))
                file.flush()
                os.fsync(file.fileno())
        path.unlink()
    except OSError as error:
        cause = f"cannot erase {path}, which an earlier release left and which can show rows: {error.strerror}."
        raise MachineFault(cause, "Let the daemon's user write to it.") from None
