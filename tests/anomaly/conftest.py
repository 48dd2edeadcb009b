import numpy as np
import pytest
from scipy import ndimage

import gmdbook as gb


@pytest.fixture(scope="session")
def photograph_parts():
    """Make shots of one colour object, each a little shifted, under its own exposure and noise."""
    from skimage.data import chelsea

    scene = chelsea()[40:260:3, 110:330:3].astype(float)

    def make(count, seed=0):
        rng = np.random.default_rng(seed)
        shots = [
            ndimage.shift(scene, (*rng.uniform(-1.5, 1.5, 2), 0), order=1)[4:68, 4:68]
            * rng.uniform(0.8, 1.1)
            for _ in range(count)
        ]
        return np.clip(shots + rng.normal(0, 2, np.shape(shots)), 0, 255).astype(np.uint8)

    return make


@pytest.fixture(scope="session")
def check(photograph_parts):
    return gb.AnomalyDetector().fit(photograph_parts(48))
