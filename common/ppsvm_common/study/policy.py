"""What a party consents to, and how much of its privacy budget is left."""

import decimal
from typing import get_args

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt

from ppsvm_common.accounting import DEFAULT_DELTA, DEFAULT_EPSILON, epsilon_of, rho_of
from ppsvm_common.errors import Refused
from ppsvm_common.limits import MAX_BUDGET_EPSILON, usable_memory
from ppsvm_common.schema import Schema
from ppsvm_common.study.job import Mode

DEFAULT_MIN_ROWS = 10
_SLACK = 1e-9  # For rounding, as a fraction of the budget, so that a job for exactly what is left fits.
_RISKS = {
    "exact-model": "whose results have no noise and can show rows",
    "kernel": "which lets the coordinator largely rebuild the table",
}


class Balance(Schema):
    """A party's privacy budget, as it is shown."""

    dp_epsilon: float
    dp_delta: float
    budget_rho: float
    spent_rho: float
    spent_epsilon: float
    left_epsilon: float

    @property
    def text(self) -> str:
        left = f"one more job may have epsilon {self.left_epsilon:g}" if self.left_epsilon else "nothing is left"
        return f"epsilon {self.spent_epsilon:g} of its dp_epsilon = {self.dp_epsilon:g} is spent, and {left}"


class Policy(Schema):
    """What one party consents to."""

    # Otherwise `min_rows = true` would mean 1.
    model_config = ConfigDict(strict=True)

    allow: Mode = "model"
    # The privacy budget, for all jobs under --disclose model over the life of the party's folder.
    dp_epsilon: float = Field(DEFAULT_EPSILON, ge=0, le=MAX_BUDGET_EPSILON)
    dp_delta: float = Field(DEFAULT_DELTA, ge=1e-15, le=1e-2)
    min_rows: PositiveInt = DEFAULT_MIN_ROWS
    min_rows_per_weight: float = Field(4, ge=0)
    min_rows_per_total_weight: float = Field(1, ge=0)  # The same, over all models of the rows in use.
    max_queries: NonNegativeInt = 100_000  # Rows scored through the study, for each model.
    allow_id_categories: bool = False  # A column that looks like an id may be read as text, which names its values.
    auto_approve: bool = False  # Standing approval of all that the ledger would refuse.
    # The daemon's, with all its open jobs. By default it is half of the machine's, and within the process's caps.
    max_memory_gb: PositiveFloat | None = None
    max_traffic_gb: PositiveFloat = 200  # For one job, in both directions.

    @property
    def memory_limit(self) -> float:
        """In bytes."""
        return self.max_memory_gb * 1e9 if self.max_memory_gb else usable_memory(0.5)

    @property
    def budget_rho(self) -> float:
        return rho_of(self.dp_epsilon, self.dp_delta)

    def spent_epsilon(self, spent_rho: float) -> float:
        """Rounded up, as it is shown."""
        return _rounded(epsilon_of(spent_rho, self.dp_delta) * (1 - 1e-12), decimal.ROUND_CEILING)

    def left_epsilon(self, spent_rho: float) -> float:
        """The largest epsilon that one more job may have, rounded down. Epsilons do not add, as rho does."""
        left = self.budget_rho - spent_rho
        if left <= _SLACK * self.budget_rho:
            return 0.0
        return _rounded(epsilon_of(left, self.dp_delta) * (1 + 1e-12), decimal.ROUND_FLOOR)

    def balance(self, spent_rho: float) -> Balance:
        return Balance(
            dp_epsilon=self.dp_epsilon,
            dp_delta=self.dp_delta,
            budget_rho=self.budget_rho,
            spent_rho=spent_rho,
            spent_epsilon=self.spent_epsilon(spent_rho),
            left_epsilon=self.left_epsilon(spent_rho),
        )

    def check_budget(self, spent_rho: float, rho: float, floor: float = 0.0) -> None:
        """Refuse a job that costs `rho`, unless it fits. It could not be done for less than `floor`."""
        if spent_rho + rho <= self.budget_rho * (1 + _SLACK):
            return
        left, needed = self.left_epsilon(spent_rho), max(self.spent_epsilon(spent_rho + rho), 0.001)
        remedies = [f"use --dp-epsilon {left:g} or less"] if left and rho_of(left, self.dp_delta) >= floor else []
        if needed <= MAX_BUDGET_EPSILON:
            remedies.append(f"ask its owner to consider dp_epsilon = {needed:g} in party.toml")
        remedy = ", or ".join(remedies) or "use a far smaller --dp-epsilon"
        raise Refused(
            f"its privacy budget does not cover a job of epsilon {self.spent_epsilon(rho):g}: "
            f"{self.balance(spent_rho).text}.",
            f"{remedy[0].upper()}{remedy[1:]}.",
            public=True,
        )

    def check_mode(self, mode: Mode) -> None:
        modes = get_args(Mode)
        if modes.index(mode) > modes.index(self.allow):
            raise Refused(
                f'it refuses --disclose {mode}; its config allows only "{self.allow}".',
                f'Use --disclose {self.allow}, or ask its owner to consider allow = "{mode}", {_RISKS[mode]}. '
                "Every party would need that in its party.toml.",
                public=True,
            )


def _rounded(epsilon: float, rounding: str) -> float:
    return float(decimal.Context(3, rounding).create_decimal(epsilon))
