"""The thesis's own ranking of windows: (8.1), and (8.2) with the handicap (8.6).

Every window that the rejectors leave is classified, and none is refined.
"""

import numpy as np

from gmdbook.compute.threads import map_threads
from gmdbook.detection.objects import Found
from gmdbook.detection.peaks import suppress
from gmdbook.detection.pyramid import Scanner, scene_confidence
from gmdbook.detection.saliency import WindowClassifier, score_windows
from gmdbook.detection.templates import Ink
from gmdbook.detection.windows import box_energies, energy_table
from gmdbook.errors import GmdbookError

THESIS_RULES = ("posterior", "thesis", "rescaled")
#: (8.4) compares all windows of a scene, so they cannot be taken a tile at a time.
_MOST_WINDOWS = 4_000_000


def search_by_rule(
    scanner: Scanner, scorer: WindowClassifier, ink: Ink, rule: str, threshold: float
) -> Found:
    """Repeated detection (§8.3.1) by one of `THESIS_RULES`, down to the confidence `threshold`."""
    heights, shape = scanner.fitting(ink.strength.shape), ink.strength.shape
    count = ink.strength.size * sum((scanner.templates.shape[0] / h) ** 2 for h in heights)
    if count > _MOST_WINDOWS:
        raise GmdbookError(
            f"rule={rule!r} would rank {count:,.0f} windows in this scene of {shape[0]}×{shape[1]} "
            f"pixels, past the limit of {_MOST_WINDOWS:,}. Narrow sizes, or use the default rule."
        )

    def measure(height: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        level = scanner.level(ink.strength, height)
        rows, cols = np.nonzero(scanner.first_reasons(level) == 0)
        windows = score_windows(scanner, scorer, ink, level, rows, cols, with_misfit=False)
        distance, handicap = windows["distance"].min(axis=1), windows["handicap"]
        if scorer.energy_weight is None:
            # The level is scaled until the window has unit length, which evens out the scales.
            distance += handicap / np.maximum(windows["energy"], np.float32(1e-9))
        else:
            distance += scorer.energy_weight * handicap
            distance *= level.pitch.prod() if rule == "rescaled" else 1
        kept = windows["reason"] == 0
        return scanner.boxes(level, rows, cols)[kept], distance[kept], windows["posterior"][kept]

    levels = map_threads(measure, heights, "Scanning")
    boxes, distances, posteriors = map(np.concatenate, zip(*levels, strict=True))
    confidences = scene_confidence(distances)
    scores = posteriors.max(axis=1) * (1 if rule == "posterior" else confidences)  # (8.1), (8.2)
    # Posteriors saturate, and the distance settles their ties.
    order = np.lexsort((distances, -scores))
    order = order[confidences[order] > threshold]  # (8.5)
    # A region is done once it shares enough of its area, since blank windows have no ink to share.
    area = energy_table(np.ones(shape, np.float32))
    kept = suppress(area, boxes, box_energies(area, boxes), scanner.tuning.shared, order)
    return Found(boxes[kept], confidences[kept], posteriors[kept])
