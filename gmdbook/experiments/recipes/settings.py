"""The settings that the thesis leaves open on USPS, as the recipes in validation.py chose them."""

from typing import Any

#: Floors and tangent variances are shares of the mean variance within the classes. Votes are the
#: temperature of the virtual test samples, and their p(α).
CHOSEN: dict[str, Any] = {
    # validation-pixels
    "floor, single densities": 1.5,
    "floor, mixtures": 0.5,
    "densities without copies": 256,
    "tangent variance": 0.1,
    "tangent variance, low floor": 2,
    "votes, tangent variance, 1-9": (64, "peaked"),
    "votes, tangent variance, 9-9": (1, "peaked"),
    "votes, likelihood rule": (64, "uniform"),
    # validation-lda
    "shrinkage, single densities": 0.01,
    "shrinkage, few densities": 1,
    "shrinkage, many densities": 3,
    "floor, LDA": 0.3,
    "votes, LDA, 1-9": (4, "peaked"),
    "votes, LDA, 9-9": (4, "uniform"),
    "shrinkage, estimated tangents": 10,
    "gamma, estimated tangents": 2,
    "floor, MMI, few densities": 1,
    "floor, MMI, many densities": 1,
    "h, a step constant per density": 5,
    # validation-kernels
    "floor, kernel densities": 1.5,
    "floor, tangent kernels": 0.5,
}
#: A floor that only keeps a blank pixel's variance above zero, and leaves the others empirical.
LOW_FLOOR = 0.01
#: Up to so many densities per class count as few.
FEW = 32
