"""The compiled loops that a fit needs last, so that another process can compile them meanwhile."""

import numpy as np

from gmdbook.features.base import ImageCoding
from gmdbook.features.patches import PatchPatterns
from gmdbook.features.pooling import CovariancePooling
from gmdbook.invariant.kernel_ridge import RidgeSettings
from gmdbook.invariant.local_models import LocalModels
from gmdbook.invariant.matching import Matcher
from gmdbook.invariant.targets import Targets


def call_last_loops(colour: bool) -> None:
    """Call each on a few images of noise. Colour always needs patches, and grey often does not."""
    images, numbers = np.random.default_rng(0).random((4, 24, 24), np.float32), np.arange(4)
    points, neighbours = images[:, 0].copy(), np.tile(numbers, (4, 1))

    def fit_locally() -> None:
        targets = Targets(numbers, np.ones(4), numbers, 4)
        LocalModels(points, targets, RidgeSettings(np.ones(1))).fit_to(points, neighbours)

    def pool_patches() -> None:
        maps = PatchPatterns(16).fit(images).apply(images)
        CovariancePooling(16).fit(maps).apply(maps)

    def match() -> None:
        Matcher.of(images, ImageCoding.of(images, None)).distances(images, images, neighbours)

    for call in (
        (pool_patches, fit_locally, match) if colour else (match, fit_locally, pool_patches)
    ):
        call()
