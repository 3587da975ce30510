"""An engine that sees the plaintext, and notes every operation whose input is out of its stated range."""

import functools
import inspect
from collections import defaultdict

import numpy as np

from ppsvm_common.mpc import Engine
from ppsvm_common.mpc.engine import RANGE_BITS


class RangeChecks:
    """Makes each role's engine. The roles run in one process, so their shares meet here with no message.

    A value that has wrapped is as good as uniform, so each such element fails a check with probability 1/2 or more.
    """

    def __init__(self):
        self.checked = set()  # The callers, as "module.function".
        self.failed = set()
        self._shares = defaultdict(list)

    def __call__(self, role):
        return _CheckingEngine(role, self)

    def add(self, engine, secret, low, high):
        """Once all roles have come to this operation, check that low <= x <= high."""
        shares = self._shares[engine.operations]
        shares.append(secret.share.copy())
        if len(shares) > engine.role.parties:
            x = functools.reduce(np.add, self._shares.pop(engine.operations)).view(np.int64)
            self.checked.add(caller := _caller())
            if ((x < low) | (x > high)).any():
                self.failed.add(caller)
        engine.operations += 1


def _caller():
    """The innermost function of the solver, with the line search told apart from what it calls."""
    frame, names = inspect.currentframe(), []
    while frame := frame.f_back:
        if ".secure_svm." in frame.f_globals["__name__"]:
            names.append(f"{frame.f_globals['__name__'].rpartition('.')[2]}.{frame.f_code.co_name}")
    return "newton._line_search" if "newton._line_search" in names else names[0]


class _CheckingEngine(Engine):
    def __init__(self, role, checks):
        super().__init__(role)
        self.checks, self.operations = checks, 0

    async def truncate(self, secret, shift):
        limit = 1 << np.maximum(RANGE_BITS + np.minimum(np.subtract(shift, 1), 0), 0)
        self.checks.add(self, secret, -limit, limit - 1)
        return await super().truncate(secret, shift)

    async def is_negative(self, secret, bits=63):
        self.checks.add(self, secret, -(1 << bits), (1 << bits) - 1)
        return await super().is_negative(secret, bits)

    async def truncate_relu(self, secret, shift, bits, ignored_bits=0, flip=None):
        assert shift >= 1 and bits <= RANGE_BITS
        self.checks.add(self, secret, -(1 << bits), (1 << bits) - (1 << ignored_bits))
        return await super().truncate_relu(secret, shift, bits, ignored_bits, flip)
