"""Gradient descent with momentum on noisy gradients, averaged over its later steps."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.sums.batches import preparing_batches, step_batches
from ppsvm_common.sums.bounds import EDGES, MAX_NORM, MAX_RADIUS
from ppsvm_common.sums.costs import POWER_STEPS, STEPS
from ppsvm_common.sums.queries import Batch, Folds, Gradient, Lengths, Spread
from ppsvm_common.sums.wire import single
from ppsvm_coordinator.private.feature_map import FeatureMap
from ppsvm_coordinator.private.sums import Sums

_MOMENTUM, _STEP = 0.8, 1.3
_AGREEING, _FASTER, _SLOWER = 0.25, 1.5, 0.6
_WITHIN_RADIUS = 0.7  # Of the rows. The others are weighted down.
_LENGTHS_PART = 0.25
_NOISE_RIDGE = 40
_FAR_BEYOND = 100
# A regression's slope reaches 1 over so many of the label's deviations. That weakens the loss, and so the ridges too.
SLOPE_WIDTH = 0.5
_REGRESSION_RIDGE, _REGRESSION_NOISE_RIDGE = 0.35, 12
_MUCH_NOISE = 0.03  # Beyond this a regression's ridge grows with the square of the noise.
_WITH_RIVAL = 1.3  # Among many classes a row also pushes down one rival, though not the next best.
_NEAR_MARGIN = 0.5  # Of the rows: those whose slopes answer a change in their scores.


@dataclass(frozen=True)
class Descent:
    """Trains on the feature map that the parties now hold."""

    sums: Sums
    features: FeatureMap
    radius: float
    curvature: float  # The largest eigenvalue of the sum of the rows' z z'.
    too_long: float  # A noisy count of the rows whose features are too long to have any weight.
    count_noise: float  # Its deviation.
    evenness: float = 1.0  # As `step_batches` takes it.

    @classmethod
    async def prepare(cls, sums: Sums, features: FeatureMap, rho: float, evenness: float = 1.0) -> Self:
        """Measure how the real rows' features differ from the made-up ones': in length, and along one direction."""
        await sums.tell(features.query)
        batch = Batch(count=preparing_batches(sums.rows))
        lengths = batch.count * await sums.total(counting := Lengths(rho=rho * _LENGTHS_PART, batch=batch))
        within = np.maximum.accumulate(lengths.cumsum())
        radius = float(EDGES[min(int((within < _WITHIN_RADIUS * sums.rows).sum()), int((EDGES < MAX_RADIUS).sum()))])
        direction = np.random.default_rng().normal(size=(len(features.norms), 1))
        direction[-1] = np.linalg.norm(direction)
        for _ in range(POWER_STEPS):
            direction /= np.linalg.norm(direction)
            query = Spread(
                rho=rho * (1 - _LENGTHS_PART) / POWER_STEPS, radius=radius, directions=direction, batch=batch
            )
            direction = await sums.total(query)
        measured = math.sqrt(max(0.0, (direction**2).sum() - len(direction) * sums.noise.total(query) ** 2))
        expected = sums.rows * float(features.mean_squares.max())
        curvature = max(1.1 * expected, 1.2 * batch.count * measured)
        count_noise = batch.count * sums.noise.total(counting)
        return cls(sums, features, radius, curvature, max(0.0, float(lengths[-1])), count_noise, evenness)

    async def run(
        self, start: Floats, folds: Folds, costs: Floats, rho: float, steps: int = STEPS, *, averaged: bool = False
    ) -> tuple[Floats, Floats]:
        """Return weights like `start`, which is (features, models, outputs). `costs` is C times each class's weight.

        Also returns, for each class, about how far a row near the boundary has raised its own margin.
        With `averaged`, the mean of the folds' models will be published, and has less noise than each.
        """
        class_weights = costs / costs.max()
        query = Gradient(
            rho=rho / steps, weights=start, folds=folds, radius=self.radius, class_weights=class_weights.tolist()
        )
        strength = 0.5 / min(costs.max(), self._most_class_cost(query, averaged))
        ridge = strength * self.features.norms[:, None, None]
        own_pull = self._self_pull(ridge.ravel(), steps) * (1 if start.shape[2] == 1 else _WITH_RIVAL)
        return await self.descend(query, start, ridge, steps), own_pull * class_weights

    async def regress(
        self, start: Floats, folds: Folds, cost: float, epsilon: float, rho: float, steps: int, *, averaged: bool
    ) -> tuple[Floats, Floats]:
        """The same for a regression. The scores, `cost` and `epsilon` are in the label's deviations."""
        query = Gradient(
            rho=rho / steps,
            weights=np.zeros_like(start),
            aim=1 / SLOPE_WIDTH,
            folds=folds,
            radius=self.radius,
            class_weights=(1, 1),
            tube=min(max(0.0, epsilon / SLOPE_WIDTH - 0.5), MAX_NORM),  # The slope is then a half at epsilon.
        )
        cost = min(cost, self.most_cost(folds, rho, steps, averaged=averaged))
        ridge = _REGRESSION_RIDGE * SLOPE_WIDTH / cost * self.features.norms[:, None, None]
        weights = await self.descend(query, start / SLOPE_WIDTH, ridge, steps)
        return SLOPE_WIDTH * weights, np.array([SLOPE_WIDTH * self._self_pull(ridge.ravel(), steps)])

    async def descend(
        self, query: Gradient, start: Floats, ridge: Floats, steps: int, pull: Floats | float = 0
    ) -> Floats:
        """Find the weights at which the rows' gradient and a constant `pull` balance the ridge."""
        point, velocity, total = start, np.zeros_like(start), np.zeros_like(start)
        haste, last, batches = 1.0, np.zeros_like(start), self._batches(query, steps)
        for step in range(steps):
            ahead, batch = single(within_range(point + _MOMENTUM * velocity)), Batch(index=step, count=batches)
            gradient = batches * await self.sums.total(query.model_copy(update={"weights": ahead, "batch": batch}))
            descent = gradient + pull - ridge * ahead
            # Once few rows are near the margin, the loss bends far less than `curvature`, and gradients line up.
            agreement = float((descent * last).sum() / (np.sqrt((descent**2).sum() * (last**2).sum()) + 1e-30))
            haste, last = max(1.0, haste * (_FASTER if agreement > _AGREEING else _SLOWER)), descent
            velocity = _MOMENTUM * velocity + _STEP * descent / (self.curvature / haste + ridge)
            point = point + velocity
            total += point * (step >= steps // 3)
        return within_range(total / (steps - steps // 3))

    def most_cost(self, folds: Folds, rho: float, steps: int, *, averaged: bool = False) -> float:
        """The cost beyond which a regression's ridge is the one that the noise needs, so that C changes nothing."""
        weights = np.zeros((1, folds.models, 1))
        query = Gradient(rho=rho / steps, weights=weights, folds=folds, radius=self.radius, class_weights=(1, 1))
        noise = self._noise(query, averaged)
        strength = _REGRESSION_NOISE_RIDGE * noise * max(1.0, noise / _MUCH_NOISE) * self.features.variance
        return _REGRESSION_RIDGE * SLOPE_WIDTH / strength

    def cost_notices(self, cost: float, weights: Floats, rho: float) -> list[str]:
        """Say if a classifier's C was raised far beyond what the noise lets it use."""
        query = Gradient(rho=rho / STEPS, weights=weights, radius=self.radius, class_weights=())
        if cost < _FAR_BEYOND * max(1.0, most := self._most_class_cost(query, averaged=False)):
            return []
        return [f"The noise caps --C at about {most:.2g} here, so {cost:g} gives the same model as that would."]

    def _most_class_cost(self, query: Gradient, averaged: bool) -> float:
        return 0.5 / (_NOISE_RIDGE * self._noise(query, averaged) * self.features.variance)

    def _noise(self, query: Gradient, averaged: bool) -> float:
        """The noise in the mean gradient. It sets a least ridge, under which it would swamp the scores."""
        models = query.folds.models if averaged else 1
        return self._batches(query, STEPS) * self._plain_noise(query) / math.sqrt(models)

    def _plain_noise(self, query: Gradient) -> float:
        return self.sums.noise.total(query) / math.sqrt(STEPS * self.sums.rows)

    def _batches(self, query: Gradient, steps: int) -> int:
        weights = len(self.features.norms) * query.outputs
        return step_batches(self.sums.rows, weights, self._plain_noise(query), steps, self.evenness)

    def _self_pull(self, ridge: Floats, steps: int) -> float:
        """Along each feature, a row's pull moves the weight until the others and the ridge resist, or the steps end."""
        variances = self.features.mean_squares
        stiffness = _NEAR_MARGIN * self.sums.rows * variances + ridge
        # The average is about where the descent stands after 0.6 of its steps.
        reach = 0.6 * steps * _STEP / (1 - _MOMENTUM) / (self.curvature + ridge)
        moved = -np.expm1(-stiffness * reach) / stiffness
        return float(variances @ moved) * min(1.0, self.radius)


def within_range(weights: Floats) -> Floats:
    """Shrink weights that the parties would refuse. One factor for all outputs keeps every prediction."""
    return weights / max(1.0, 1.01 * float(np.linalg.norm(weights, axis=0).max()) / MAX_NORM)
