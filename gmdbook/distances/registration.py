"""Moving references along tangents, pair by pair, before their pixels are matched (§5.2.2)."""

import numpy as np

from gmdbook.compute.dots import dots_1_by_8, dots_4_by_4
from gmdbook.compute.jit import compiled, inner
from gmdbook.compute.simd import LANES, load, store

#: A direction whose squared sine to the earlier ones is smaller counts as shared.
_SHARED = 1e-5


@inner
def _solve(cross: np.ndarray, steps: np.ndarray, left: int, factor: np.ndarray) -> None:
    """Turn the projections on two orthonormal sets into least-squares `steps` along both (5.4).

    `cross` holds the products of the first `left` directions with the others.
    """
    right = len(factor)
    for b in range(right):
        # Cholesky's factor of I - CᵀC, with the inverse on its diagonal.
        for c in range(b + 1):
            value = 1.0 if b == c else 0.0
            for a in range(left):
                value -= np.float64(cross[a, b]) * cross[a, c]
            for k in range(c):
                value -= factor[b, k] * factor[c, k]
            if c < b:
                factor[b, c] = value * factor[c, c]
            else:
                factor[b, b] = 1 / np.sqrt(value) if value > _SHARED else 0.0
        for a in range(left):
            steps[left + b] -= cross[a, b] * steps[a]
        for k in range(b):
            steps[left + b] -= factor[b, k] * steps[left + k]
        steps[left + b] *= factor[b, b]
    for b in range(right - 1, -1, -1):
        for k in range(b + 1, right):
            steps[left + b] -= factor[k, b] * steps[left + k]
        steps[left + b] *= factor[b, b]
        for a in range(left):
            steps[a] -= cross[a, b] * steps[left + b]


@compiled
def register(
    observations: np.ndarray,
    start: int,
    references: np.ndarray,
    i: np.ndarray,
    j: np.ndarray,
    deviations: np.ndarray,
    out: np.ndarray,
) -> np.ndarray:
    """Write μ + Tθ for each listed pair to `out`, in pixels, and return each |θ|².

    From `start` on, an observation holds its pixels and then its stack. The references are stacks,
    as in `subspace_loops`. `deviations` lead back from their space to the pixels.
    """
    length, right = references.shape[2], references.shape[1] - 1
    left = (observations.shape[1] - start) // length - 2
    steps, factor = np.zeros(left + right), np.zeros((right, right))
    cross, dots = np.zeros((left + 4, right + 4), np.float32), np.zeros(LANES, np.float32)
    rounded, lengths = np.zeros(left + right, np.float32), np.empty(len(i), np.float32)
    for pair in range(len(i)):
        pixels, mu = i[pair] * observations.shape[1] + start, j[pair] * (right + 1) * length
        x, target = pixels + length, pair * length
        for at in range(0, length, LANES):
            store(out, target + at, load(observations, x + at) - load(references, mu + at))
        for a in range(0, left, 8):
            ours = (observations, x + (a + 1) * length, left - a)
            store(dots, 0, dots_1_by_8((out, target, 1), ours, length))
            for k in range(min(8, left - a)):
                steps[a + k] = dots[k]
        for b in range(0, right, 8):
            theirs = (references, mu + (b + 1) * length, right - b)
            store(dots, 0, dots_1_by_8((out, target, 1), theirs, length))
            for k in range(min(8, right - b)):
                steps[left + b + k] = dots[k]
        if left and right:
            for a in range(0, left, 4):
                ours = (observations, x + (a + 1) * length, left - a)
                for b in range(0, right, 4):
                    theirs = (references, mu + (b + 1) * length, right - b)
                    store(dots, 0, dots_4_by_4(ours, theirs, length))
                    for k in range(LANES):
                        cross[a + k // 4, b + k % 4] = dots[k]
            _solve(cross, steps, left, factor)
        lengths[pair] = 0
        for k in range(left + right):
            rounded[k] = steps[k]
            lengths[pair] += rounded[k] ** 2
        for at in range(0, length, LANES):
            residual = load(out, target + at)
            for a in range(left):
                residual -= load(observations, x + (a + 1) * length + at) * rounded[a]
            for b in range(right):
                residual -= load(references, mu + (b + 1) * length + at) * rounded[left + b]
            moved = load(observations, pixels + at) - residual * load(deviations, at)
            store(out, target + at, moved)
    return lengths
