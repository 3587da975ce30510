"""How wide a feature map is likely to be, and what its kernel values send on shares."""

import math

from ppsvm_common.mpc.costs import Words, mask, rescale, truncate
from ppsvm_common.study.shape import Shape

# An RBF kernel at the default gamma has about so many directions, times the square of the features. This is measured.
_DIRECTIONS = 14


def likely_rank(shape: Shape, sharpness: float, landmarks: int) -> int:
    """How many of the landmarks add something. It turns on the rows, so it is settled only as the map is made."""
    options, features = shape.task.options, shape.features
    if options.kernel == "poly":
        degree = min(options.degree, 64)
        return min(landmarks, math.comb(features + degree - (options.coef0 == 0), degree))
    return math.ceil(min(landmarks, 1 + _DIRECTIONS * features**2 * sharpness**0.9))


def most_steps(parties: int) -> int:
    """An `Exponential` of more steps would send more words than it takes to multiply the parties' factors."""
    words = mask(1) + rescale(1) * (parties - 2)
    return max(4, int(parties * words.each + words.dealt))


def kernel_values(shape: Shape, landmarks: int) -> Words:
    """For one row that is split among the parties."""
    options = shape.task.options
    if options.kernel == "rbf":
        return mask(landmarks) + rescale(landmarks) * (shape.parties - 2)
    return mask(landmarks) + rescale(landmarks) * max(0, min(options.degree, 64) - 2) + truncate(landmarks)
