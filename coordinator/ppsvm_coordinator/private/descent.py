"""Gradient descent with momentum on noisy gradients, averaged over its later steps."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.sums.bounds import EDGES, MAX_NORM, MAX_RADIUS
from ppsvm_common.sums.queries import Folds, Gradient, Lengths, Spread
from ppsvm_coordinator.private.feature_map import FeatureMap
from ppsvm_coordinator.private.sums import Sums

STEPS = 30
_MOMENTUM, _STEP = 0.8, 1.3
_WITHIN_RADIUS = 0.7  # Of the rows. The others are weighted down.
_LENGTHS_PART, _POWER_STEPS = 0.25, 5
_NOISE_RIDGE = 50


@dataclass(frozen=True)
class Descent:
    """Trains on the feature map that the parties now hold."""

    sums: Sums
    features: FeatureMap
    radius: float
    curvature: float  # The largest eigenvalue of the sum of the rows' z z'.

    @classmethod
    async def prepare(cls, sums: Sums, features: FeatureMap, rho: float) -> Self:
        """Measure how the real rows' features differ from the made-up ones': in length, and along one direction."""
        await sums.tell(features.query)
        within = np.maximum.accumulate((await sums.total(Lengths(rho=rho * _LENGTHS_PART))).cumsum())
        radius = float(EDGES[min(int((within < _WITHIN_RADIUS * sums.rows).sum()), int((EDGES < MAX_RADIUS).sum()))])
        direction = np.random.default_rng().normal(size=(len(features.norms), 1))
        direction[-1] = np.linalg.norm(direction)
        for _ in range(_POWER_STEPS):
            direction /= np.linalg.norm(direction)
            query = Spread(rho=rho * (1 - _LENGTHS_PART) / _POWER_STEPS, radius=radius, directions=direction)
            direction = await sums.total(query)
        measured = math.sqrt(max(0.0, (direction**2).sum() - len(direction) * sums.noise.total(query) ** 2))
        expected = sums.rows * float((features.made_up**2).mean(axis=0).max())
        return cls(sums, features, radius, max(1.1 * expected, 1.2 * measured))

    async def run(self, start: Floats, folds: Folds, costs: Floats, rho: float, steps: int = STEPS) -> Floats:
        """Return weights like `start`, which is (features, models, outputs). `costs` is C times each class's weight."""
        shared = {"radius": self.radius, "folds": folds, "class_weights": (costs / costs.max()).tolist()}
        probe = Gradient(rho=rho * STEPS / steps, weights=start, **shared)
        ridge = max(0.5 / costs.max(), self.noise_ridge(self.sums.noise.total(probe))) * self.features.norms
        ridge = ridge[:, None, None]
        point, velocity, total = start, np.zeros_like(start), np.zeros_like(start)
        for step in range(steps):
            ahead = within_range(point + _MOMENTUM * velocity)
            pull = await self.sums.total(Gradient(rho=rho / steps, weights=ahead, **shared))
            velocity = _MOMENTUM * velocity + _STEP * (pull - ridge * ahead) / (self.curvature + ridge)
            point = point + velocity
            total += point * (step >= steps // 3)
        return within_range(total / (steps - steps // 3))

    def noise_ridge(self, noise: float) -> float:
        """The ridge under which noise of this deviation, in the mean gradient, does not swamp the scores."""
        return _NOISE_RIDGE * noise * self.features.variance / math.sqrt(self.sums.rows)


def within_range(weights: Floats) -> Floats:
    """Shrink weights that the parties would refuse. One factor for all outputs keeps every prediction."""
    return weights / max(1.0, 1.01 * float(np.linalg.norm(weights, axis=0).max()) / MAX_NORM)
