"""The files in ledger/. Each is hashed like a line of the log, so that a changed figure shows."""

import contextlib
import json
from pathlib import Path
from typing import TypeVar

from ppsvm_common.errors import BadInput
from ppsvm_common.files import atomic_write, read_file
from ppsvm_common.schema import Schema
from ppsvm_party.store.log_chain import hashed, is_unaltered, parse

LEDGER_FOLDER = "ledger"
_Record = TypeVar("_Record", bound=Schema)


def whole_record(schema: type[_Record], path: Path) -> _Record | None:
    """Return None if the file is missing, altered, unreadable or from a later release."""
    with contextlib.suppress(BadInput):
        if (fields := parse(read_file(path))) and is_unaltered(fields):
            del fields["hash"]
            return schema.parse(json.dumps(fields), path.name)
    return None


def write_record(record: Schema, path: Path) -> None:
    with atomic_write(path, private=True) as file:
        file.write(json.dumps(hashed(record.model_dump(mode="json")), separators=(",", ":")).encode())
