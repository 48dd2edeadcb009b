"""Distances on colour images."""

import numpy as np

import gmdbook as gb
from benchmarks.harness import Row, benchmark, best_time

DISTANCES = {
    "two-sided tangent": (gb.Tangent("both"), 200, None),
    "plain distortion": (gb.Distortion(1), 100, 1),
    "gradient-context": (gb.Distortion(r=2, context=1, gradients=True), 20, 1),
}


@benchmark
def three_channels():
    """Colour has three times the values, so three grey searches are its measure."""
    X, _, X_test, _ = gb.datasets.arrays("sample", 32)
    for name, (distance, count, lead) in DISTANCES.items():
        grey = X_test[:count], X[:1000]
        colour = [images[..., None] * np.float32([1, 0.6, 0.3]) for images in grey]
        seconds = best_time(lambda d=distance, c=colour: d(*c))
        peers = {"three grey runs": best_time(lambda d=distance, g=grey: [d(*g) for _ in range(3)])}
        yield Row(f"{count},000 {name} pairs, 32×32×3", seconds, peers=peers, lead=lead)
