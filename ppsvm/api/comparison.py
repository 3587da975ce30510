"""What the other parties add to one party's own data."""

import math
from dataclasses import dataclass

from ppsvm.api.model import TrainedModel
from ppsvm_common.accounting import epsilon_of
from ppsvm_common.study.model_file import Privacy
from ppsvm_common.svm.metrics import Estimate, Validation

_COMPARED = ("auc", "pr_auc", "accuracy", "balanced_accuracy", "brier", "rmse")


@dataclass(frozen=True)
class Comparison:
    """Two models with the same solver and options, validated on the same rows. Both are published."""

    party: str
    alone: TrainedModel
    together: TrainedModel

    @property
    def validations(self) -> tuple[Validation, Validation]:
        """Alone, and together. In a horizontal study, both are of the party's own rows."""
        alone, together = self.alone.validation, self.together.validation
        assert alone and together
        return alone, together.sites.get(self.party, together)

    @property
    def gains(self) -> dict[str, Estimate]:
        """Together less alone. An interval takes the two errors as independent, and so errs wide."""
        found, (alone, together) = {}, self.validations
        for name in _COMPARED:
            if (before := alone.estimates.get(name)) and (after := together.estimates.get(name)):
                gain = after.value - before.value
                down = math.hypot(after.value - after.low, before.high - before.value)
                up = math.hypot(after.high - after.value, before.value - before.low)
                found[name] = Estimate(value=gain, low=gain - down, high=gain + up)
        return found

    @property
    def privacy(self) -> Privacy | None:
        """What both jobs spent."""
        if not (self.alone.privacy and self.together.privacy):
            return None
        rho, delta = self.alone.privacy.rho + self.together.privacy.rho, self.together.privacy.delta
        return Privacy(epsilon=epsilon_of(rho, delta), delta=delta, rho=rho)

    @property
    def notices(self) -> list[str]:
        both = self.together.run.notices
        own = [f"{self.party} alone: {notice}" for notice in self.alone.run.notices if notice not in both]
        return [*both, *own]
