"""The ways in which a job fails, each with its exit code, and the warning for what does not stop it."""


class Notice(UserWarning):
    """What the command line prints as a note, such as a column that was left out."""


class PpsvmError(Exception):
    """A failure that its message explains: who, what, where, and what to do next.

    `str(error)` is for the member at which it arose. Where that text holds a cell, an id, a line number or
    a path, `public` is the wording that may leave a party.
    """

    exit_code = 1

    def __init__(self, message: str, *, public: str | None = None) -> None:
        super().__init__(message)
        self.public = message if public is None else public


class BadInput(PpsvmError, ValueError):
    """A table, a flag, a file or a message is not usable."""

    exit_code = 2


class Unsupported(BadInput):
    """Training on shares cannot serve this C or gamma. Every member finds so at once, so a search can go on."""


class Refused(PpsvmError):
    """A party's policy does not allow the job."""

    exit_code = 3


class Unreachable(PpsvmError):
    """A member cannot be reached, or was lost during the job."""

    exit_code = 4


class NotConverged(PpsvmError):
    """The solver stopped short of the optimum, so there is no model."""

    exit_code = 5
