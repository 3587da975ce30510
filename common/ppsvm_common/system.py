"""Work on one table runs on any system. A study's member needs Linux's file modes, locks and sockets."""

import signal
import sys

from ppsvm_common.errors import BadInput

LINUX = sys.platform == "linux"
# What asks a process to end, besides Ctrl-C. Windows has no SIGHUP.
ENDING_SIGNALS = {each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")}


def require_linux() -> None:
    """Refuse on any other system. All that a member does starts with its key, its folder or a lock, which call this."""
    if not LINUX:
        raise BadInput("A study's daemons, keys and folders need Linux.", "On Windows, run this in WSL.", public=True)
