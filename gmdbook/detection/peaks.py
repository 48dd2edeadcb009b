"""Repeated detection (§8.3.1): take the best window, mark its ink as done, and look again."""

import functools
from typing import NamedTuple

import numpy as np

from gmdbook.compute.jit import compiled
from gmdbook.compute.threads import blocks, map_threads
from gmdbook.detection.pyramid import BATCH, Scanner, misfit
from gmdbook.detection.windows import box_energies, cut, energy_between


class Windows(NamedTuple):
    """The windows that the rejectors on sums leave, level by level."""

    scale: np.ndarray
    row: np.ndarray
    col: np.ndarray
    box: np.ndarray
    energy: np.ndarray
    handicap: np.ndarray


def unrejected(scanner: Scanner, ink: np.ndarray) -> tuple[list[np.ndarray], Windows]:
    """Each level's ink, and the windows on all levels that are neither blank nor rejected."""
    heights = scanner.fitting(ink.shape)

    def screen(scale: int) -> tuple[np.ndarray, Windows]:
        level = scanner.level(ink, heights[scale])
        kept = (scanner.first_reasons(level) == 0) & (level.energy > 1e-6)
        rows, cols = np.nonzero(kept)
        # Refinement fills the gaps, and neighbouring scales take different windows.
        tried = (rows + cols + scale) % 2 == 0
        if min(scanner.templates.shape) >= scanner.tuning.coarse_from:
            tried &= (rows + scale // 2) % 2 == 0
        at = rows[tried], cols[tried]
        scales, boxes = np.full(len(at[0]), scale), scanner.boxes(level, *at)
        return level.ink, Windows(scales, *at, boxes, level.energy[at], level.handicap[at])

    # Threads take longer to start than a small scene takes to screen.
    scales = range(len(heights))
    found = map_threads(screen, scales, "Scanning") if ink.size > 30_000 else map(screen, scales)
    inks, parts = zip(*found, strict=True)
    return list(inks), Windows(*map(np.concatenate, zip(*parts, strict=True)))


def cut_windows(
    scanner: Scanner, inks: list[np.ndarray], windows: Windows, chosen: np.ndarray
) -> np.ndarray:
    """The `chosen` windows, given as rising positions: (n, height, width)."""
    parts = np.split(chosen, np.flatnonzero(np.diff(windows.scale[chosen])) + 1)
    shape = scanner.templates.shape
    return np.concatenate(
        [cut(inks[windows.scale[at[0]]], shape, windows.row[at], windows.col[at]) for at in parts]
    )


def find_peaks(scanner: Scanner, ink: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Boxes (n, 4) that probably hold one object each. `table` is the `energy_table` of `ink`.

    Windows are ranked by their evidence: the scene's energy inside them, times how well they fit.
    The handicap alone bounds that from above. So they are measured in the order of that bound,
    and most are suppressed before their turn comes.
    """
    inks, windows = unrejected(scanner, ink)
    energies, most_misfit = box_energies(table, windows.box), scanner.tuning.most_misfit
    templates, ranks_by_energy = scanner.templates, scanner.handicap is not None

    def evidence(at: np.ndarray, unexplained: np.ndarray) -> np.ndarray:
        fit = most_misfit - misfit(unexplained, windows.energy[at], windows.handicap[at])
        return fit * energies[at] if ranks_by_energy else fit

    def measure(at: np.ndarray) -> np.ndarray:
        pixels = cut_windows(scanner, inks, windows, at)
        unexplained, passed = np.ones(len(at), np.float32), ~scanner.fail_entropy(pixels)
        unexplained[passed] = templates.unexplained(pixels[passed], quick=True)
        return evidence(at, unexplained)

    apart = functools.partial(suppress, table, windows.box, energies, scanner.tuning.shared)
    scores = evidence(np.arange(len(energies)), np.zeros(1, np.float32))
    waiting = np.argsort(-scores)[: np.count_nonzero(scores > 0)]
    measured, peaks = waiting[:0], [waiting[:0]]
    while len(waiting):
        count = max(384, len(waiting) // 16)
        batch, waiting = np.sort(waiting[:count]), waiting[count:]
        parts = [batch[part] for part in blocks(len(batch), BATCH // 4)]
        scores[batch] = np.concatenate(map_threads(measure, parts, "Matching"))
        measured = np.concatenate([measured, batch[scores[batch] > 0]])
        while len(measured):
            certain = measured[scores[measured] >= (scores[waiting[0]] if len(waiting) else 0)]
            if not len(certain):
                break
            order = certain[np.argsort(-scores[certain], kind="stable")]
            peaks.append(apart(order))
            measured, waiting = apart(measured, peaks[-1]), apart(waiting, peaks[-1])
    return windows.box[np.concatenate(peaks)]


@compiled
def suppress(
    table: np.ndarray,
    boxes: np.ndarray,
    energies: np.ndarray,
    share: float,
    order: np.ndarray,
    rivals: np.ndarray | None = None,
) -> np.ndarray:
    """The entries of `order` whose boxes show another object than each of the `rivals`.

    By default those are the entries that were kept before. Two boxes show the same object if this
    `share` of either one's energy lies in both.
    """
    kept, count = np.empty_like(order), 0
    for n in order:
        for m in kept[:count] if rivals is None else rivals:
            top, left = max(boxes[n, 0], boxes[m, 0]), max(boxes[n, 1], boxes[m, 1])
            bottom = min(boxes[n, 0] + boxes[n, 2], boxes[m, 0] + boxes[m, 2])
            right = min(boxes[n, 1] + boxes[n, 3], boxes[m, 1] + boxes[m, 3])
            if top < bottom and left < right:
                shared = energy_between(table, top, left, bottom, right)
                # Areas tie exactly, and rounding must not decide.
                if shared >= (share - 1e-12) * min(energies[n], energies[m]):
                    break
        else:
            kept[count] = n
            count += 1
    return kept[:count]
