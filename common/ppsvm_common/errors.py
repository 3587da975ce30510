"""The ways in which a job fails, each with its exit code, and the warning for what does not stop it."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar, Self


class Notice(UserWarning):
    """What the command line prints as a note, such as a column that was left out."""


@dataclass(eq=False)
class PpsvmError(Exception):
    """A failure. `str(error)` says who, in which step, what went wrong and what to do next.

    An error is private unless it is marked otherwise, because its text may quote a cell, an id or a path.
    Only what `for_others` returns may leave a party or enter its log.
    """

    exit_code: ClassVar[int] = 1

    cause: str = ""
    remedy: str = ""
    _: KW_ONLY
    member: str | None = None  # Where it arose, if that is not the member that reports it.
    step: str | None = None  # What the job was doing, such as "matching rows".
    place: str | None = None  # A table's file and line. The party's log holds it, and the coordinator never hears it.
    public: bool | str = False  # True if the cause and the remedy may leave, or another wording that may.

    def __post_init__(self) -> None:
        self.args = (str(self),)

    @property
    def text(self) -> str:
        return f"{self.cause} {self.remedy}".rstrip()

    def __str__(self) -> str:
        where = ", ".join(filter(None, [self.member, self.step and f"while {self.step}"]))
        return f"{where}: {self.text}" if where else self.text

    def for_others(self) -> Self:
        """This error, less all that is private."""
        if self.public is True:
            return replace(self, place=None)
        if self.public:
            return type(self)(self.public, public=True)
        remedy = 'Ask its operator to run "ppsvm check" and "ppsvm party log".'
        return type(self)("it met a fault whose details stay on its machine.", remedy, public=True)


class BadInput(PpsvmError, ValueError):
    """A table, a flag, a file or a message is not usable."""

    exit_code = 2


class Unsupported(BadInput):
    """Training on shares cannot serve this C or gamma. Every member finds so at once, so a search can go on."""


class MachineFault(BadInput):
    """A disk, a mount or a port has failed, perhaps only for now. To other members, this one is then unreachable."""


class Refused(PpsvmError):
    """A party's policy does not allow the job."""

    exit_code = 3


class Unreachable(PpsvmError):
    """A member cannot be reached, or was lost during the job."""

    exit_code = 4


class NotConverged(PpsvmError):
    """The solver stopped short of the optimum, so there is no model."""

    exit_code = 5
