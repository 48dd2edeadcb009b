"""Literal versions of chapter 8."""

import itertools

import numpy as np


def window_handicap(scene, top, left, shape, margin=None):
    """(8.6): the squared grey values outside the window, and within `margin` if there is one."""
    total = 0.0
    for (i, j), value in np.ndenumerate(scene):
        beyond = max(top - i, i - top - shape[0] + 1, left - j, j - left - shape[1] + 1)
        if beyond > 0 and (margin is None or beyond <= margin):
            total += float(value) ** 2
    return total


def window_misfit(window, references, handicap):
    """Distance at the best contrast, plus handicap, over the energy at stake."""
    x = window.ravel().astype(float)
    least = min(
        ((x - max(0, x @ mu / (mu @ mu)) * mu) ** 2).sum()
        for mu in references.reshape(len(references), -1).astype(float)
    )
    return (least + handicap) / (x @ x + handicap)


def grey_entropy(window):
    """The entropy in bits of grey values rounded to 32nds."""
    counts = np.unique(np.floor(window * 32 + 0.5), return_counts=True)[1]
    return -sum(count / window.size * np.log2(count / window.size) for count in counts)


def box_means(image, box, shape):
    """The mean grey under each new pixel, which is at least one old pixel wide; zero outside."""
    out = np.zeros(shape)
    for new in np.ndindex(shape):
        shares = []
        for axis in (0, 1):
            pitch = box[2 + axis] / shape[axis]
            centre, half = box[axis] + (new[axis] + 0.5) * pitch, max(1, pitch) / 2
            shares.append(
                [
                    max(0, min(old + 1, centre + half) - max(old, centre - half)) / (2 * half)
                    for old in range(image.shape[axis])
                ]
            )
        out[new] = np.array(shares[0]) @ image @ np.array(shares[1])
    return out


def exhaustive_scene_search(
    scene, references, labels, most, overlap, variance, penalty, prior=None
):
    """(8.9) over every set of up to `most` placed references: cost, [(label, top, left)]."""
    height, width = references.shape[1:]
    places = itertools.product(
        range(scene.shape[1] - width + 1), range(scene.shape[0] - height + 1), range(len(labels))
    )
    places, best = list(places), (np.inf, [])
    for count in range(most + 1):
        for objects in itertools.combinations(places, count):
            if any(
                max(0, width - abs(a[0] - b[0])) * max(0, height - abs(a[1] - b[1]))
                > overlap * height * width + 1e-9
                for a, b in itertools.combinations(objects, 2)
            ):
                continue
            painted = np.zeros(scene.shape)
            for left, top, m in objects:
                region = painted[top : top + height, left : left + width]
                region[:] = np.maximum(region, references[m])
            cost = ((scene - painted) ** 2).sum() / (2 * variance) + penalty * count
            if prior is not None:
                cost -= np.log(prior(tuple(labels[m] for _, _, m in objects)))
            if cost < best[0]:
                best = cost, [(labels[m], top, left) for left, top, m in objects]
    return best
