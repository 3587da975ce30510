"""Who may write to a party's ledger and log from the command line."""

import os
from pathlib import Path

from ppsvm_common.errors import BadInput
from ppsvm_party.policy.ledger import Ledger


def operator_of(folder: Path) -> str:
    """Name this user for the log. Refuse one who is not the daemon's."""
    ledger = Ledger(folder)
    written = next(path for path in (ledger.folder, ledger.log.path, folder) if path.exists())
    if (owner := written.stat().st_uid) != os.geteuid():
        remedy = f"Run this as its user: sudo -u '#{owner}' ppsvm ..."
        raise BadInput("The daemon could not read files of yours.", remedy)
    return f"user {os.getuid()}"
