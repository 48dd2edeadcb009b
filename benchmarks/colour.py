"""Distances on colour images."""

import numpy as np

import gmdbook as gb
from benchmarks.harness import Row, benchmark, best_time

DISTANCES = {
    "two-sided tangent": (gb.Tangent("both"), 200),
    "plain distortion": (gb.Distortion(1), 100),
    "gradient-context": (gb.Distortion(r=2, context=1, gradients=True), 20),
}


@benchmark
def three_channels():
    """Colour has three times the values, so three grey searches are its measure."""
    X, _, X_test, _ = gb.datasets.arrays("sample", 32)
    for name, (distance, count) in DISTANCES.items():
        grey = X_test[:count], X[:1000]
        colour = [images[..., None] * np.float32([1, 0.6, 0.3]) for images in grey]
        seconds, one = (best_time(lambda d=distance, p=pair: d(*p), 3) for pair in (colour, grey))
        yield Row(f"{count},000 {name} pairs, 32×32×3", seconds, peers={"three grey runs": 3 * one})
