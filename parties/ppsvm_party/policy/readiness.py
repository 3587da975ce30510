"""Whether a party's folder would let a job through. The daemon, its health check and the preflight all ask this."""

from pathlib import Path

from ppsvm_common.files import atomic_write


def check_ready(folder: Path) -> None:
    """Raise, in words that may leave, the fault of the disk or the log that a job would meet."""
    probe = folder / ".probe"
    with atomic_write(probe, private=True) as file:
        file.write(b"\0")
    probe.unlink(missing_ok=True)
