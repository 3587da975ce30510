"""What a job without noise costs, from its shape. Run as a program, it prints projections to unmeasured sizes.

usage: python -m benchmarks.speed.cost_model
"""

import math
from dataclasses import dataclass
from typing import Self

import ppsvm
from ppsvm_common.mpc.gram_plan import SPARE_COLUMNS
from ppsvm_common.secure_svm.features.width import landmarks_for
from ppsvm_common.steps import Step

WORD = 8
# Every job takes these rounds, whatever its size.
FIXED_ROUNDS = {Step.OPEN_JOB: 3, Step.ALIGN: 1, Step.SUMMARIZE: 3, Step.PUBLISH: 1}
INVERSE_ROUNDS = 10  # It grows with the logarithm of the rows.
NEAR_INVERSE_ROUNDS = 3  # For an inverse that starts from an earlier one.
LANDMARK_ROUNDS = 25  # The covariance, and five rounds of k-means on whole rows.
STEPS_PER_INVERSE = 36
# The link of the projections.
BYTES_PER_SECOND, ROUND_TRIP = 125e6, 0.04


@dataclass(frozen=True)
class Shape:
    disclose: str
    partition: str
    rows: int
    columns: int  # Encoded.
    parties: int
    landmarks: int = 0  # On shares, for RBF.
    steps: int = 20  # On shares.
    classifiers: int = 1  # Under `kernel`, the coefficients of each row.
    linear: bool = False

    @classmethod
    def of(cls, model: ppsvm.TrainedModel) -> Self:
        header, centres = model.header, model.model.predictor.centres
        origin, summary = header.origin, header.summary
        assert origin and header.run
        table = summary.rows, summary.encoding.features, len(origin.parties)
        # With no cap on the weights, as in the benchmarks. The map may keep fewer directions.
        landmarks = 0 if centres is None else min(len(centres), landmarks_for(summary.rows, len(summary.classes)))
        classifiers = header.outputs if origin.disclose == "exact-model" else max(1, len(summary.classes) - 1)
        solver = landmarks, header.run.iterations, classifiers, header.kernel.name == "linear"
        return cls(origin.disclose, origin.partition, *table, *solver)

    def bytes(self) -> float:
        """Count the bytes of the whole job, all of which pass through the coordinator."""
        n, d, parties = self.rows, self.columns, self.parties
        aligning = n * (WORD if self.partition == "horizontal" else 3 * WORD * parties)
        if self.disclose == "kernel":
            masking_t = parties * d * self._sketch  # T = A' P, as in mpc/gram.py.
            product = n * d + masking_t if self.partition != "vertical" else 0
            publishing = masking_t if self.linear else n * self.classifiers
            return aligning + WORD * (parties * n * self._sketch + product + n + publishing)
        m, rescale = self._width, 2 * WORD * (parties + 1)
        per_cell = WORD
        if self.landmarks and self.partition != "horizontal":
            per_cell = WORD * parties + (parties - 1) * rescale
        per_row = self.steps * WORD * (3 * parties + 7) + self._checks * (2 * rescale + WORD * parties) + WORD * parties
        inverting = self._inverse_rounds * 2 * min(n, m) ** 2 * rescale
        return aligning + n * m * per_cell + n * self.classifiers * per_row + inverting

    def rounds(self) -> int:
        fixed = sum(FIXED_ROUNDS.values())
        if self.disclose == "kernel":
            # The Gram matrix takes one, since its tiles await no answer. So do the labels, and any linear weights.
            return fixed + (3 if self.linear else 2)
        tiles = self.rows * self.landmarks / 2**19 if self.partition != "horizontal" else 0
        solving = 4 * self.steps + 7 * self._checks + self._inverse_rounds + 2 * self._inverses
        mapping = LANDMARK_ROUNDS * bool(self.landmarks)
        return fixed + 2 + mapping + solving + round(tiles * (self.parties - 1))

    def multiply_adds(self) -> float:
        """Count those in the ring, at the busiest member. The plaintext solver under `kernel` is left out."""
        n, m = self.rows, self._width
        if self.disclose == "kernel":
            return n * self.columns * self._sketch * (1 / self.parties + (self.partition != "vertical"))
        whitening = n * self.landmarks**2 * (self.partition != "horizontal")
        inverting = self._inverse_rounds * 4 * min(n, m) ** 3
        return whitening + n * m * min(n, m) + inverting + 4 * n * m * self.classifiers * self.steps

    def memory(self) -> float:
        """Count the bytes in the large arrays of the busiest member."""
        return WORD * self.rows * (self._sketch + self.columns if self.disclose == "kernel" else 2 * self._width)

    @property
    def _sketch(self) -> int:
        return min(self.rows, self.columns + SPARE_COLUMNS)

    @property
    def _width(self) -> int:
        return (self.landmarks or self.columns) + 1

    @property
    def _checks(self) -> int:
        checks, step = 1, math.ceil(math.log2(self.rows))
        while step < self.steps:
            checks, step = checks + 1, step + max(3, step // 10)
        return checks

    @property
    def _inverse_rounds(self) -> int:
        return INVERSE_ROUNDS + NEAR_INVERSE_ROUNDS * (self._inverses - 1)

    @property
    def _inverses(self) -> int:
        return min(4, math.ceil(self.steps / STEPS_PER_INVERSE))


PROJECTIONS = {
    "10 million x 32, 3 parties, `kernel`": Shape("kernel", "horizontal", 10**7, 32, 3),
    "10 million x 32, 3 parties, linear on shares": Shape("exact-model", "horizontal", 10**7, 32, 3, steps=30),
    "1 million x 32, 3 parties, RBF on shares": Shape("exact-model", "horizontal", 10**6, 32, 3, 128, 40),
    "100,000 x 32, 100 parties, `kernel`": Shape("kernel", "horizontal", 10**5, 32, 100),
    "100,000 x 32, 100 parties, linear on shares": Shape("exact-model", "horizontal", 10**5, 32, 100),
    "100,000 x 100, 100 parties, RBF on shares, vertical": Shape("exact-model", "vertical", 10**5, 100, 100, 512, 30),
}


def main() -> None:
    print("| job | GB | rounds | G multiply-adds | GB of memory | seconds on the link |\n" + "|---" * 6 + "|")
    for title, job in PROJECTIONS.items():
        seconds = job.bytes() / BYTES_PER_SECOND + job.rounds() * ROUND_TRIP
        figures = job.bytes() / 1e9, job.rounds(), job.multiply_adds() / 1e9, job.memory() / 1e9, seconds
        print(
            f"| {title} | {' | '.join(f'{figure:,.0f}' if figure >= 10 else f'{figure:.2g}' for figure in figures)} |"
        )


if __name__ == "__main__":
    main()
