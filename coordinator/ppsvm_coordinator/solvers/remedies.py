"""What a user can do when a solver fails."""

from enum import StrEnum

from ppsvm_common.errors import NotConverged


class Remedy(StrEnum):
    """The values are worded for the command line. The estimators look up their own words for each member."""

    EASE_PROBLEM = "Use --scale standard, lower --C, or raise --tol."
    LOWER_C = "Use --scale standard, or lower --C."
    SHRINK_KERNEL = "Use --scale standard, or lower --gamma or --degree."
    LOWER_NU = "Lower --nu, or use --class-weight balanced."
    RAISE_NU = "Raise --nu, or try another kernel."
    NEWTON_OR_LINEAR = "Use --surrogate-route newton, or --kernel linear."
    NEWTON_OR_TOL = "Use --surrogate-route newton, or raise --tol above that gap."


def not_converged(steps: int, remedy: Remedy = Remedy.EASE_PROBLEM) -> NotConverged:
    return NotConverged(f"the solver had not converged after {steps:,} steps, so there is no model.", remedy)
