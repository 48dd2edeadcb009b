"""Finding bad images among the good ones, also where several have the same defect."""

import numpy as np

from gmdbook.anomaly.references import Pool
from gmdbook.anomaly.scales import Description, blurred, held_out_peaks
from gmdbook.densities.false_alarms import out_of_reach
from gmdbook.inputs.arrays import even_sample

#: More images of one odd kind than this share are a variant, and not a mistake.
_MOST_BAD = 0.12
#: So many images settle each place's median.
_MEDIAN_SAMPLE = 48
#: Harmless blemishes seldom lift a peak by more standard deviations than this.
_BLEMISH = 7


def suspects(peaks: np.ndarray, rate: float) -> np.ndarray:
    """Which held-out `peaks` lie too far beyond the others to be among the false alarms."""
    return peaks > max(out_of_reach(peaks, rate), np.median(peaks) + _BLEMISH)


def screened(pool: Pool, description: Description, radius: float, rate: float) -> np.ndarray:
    """Which of the pool's images seem to be bad: (n,).

    Holding images out is not enough, since those with the same defect would explain each other.
    So those furthest from the median image are set aside together, and judged by the rest.
    """
    some = pool.maps[even_sample(len(pool.maps), _MEDIAN_SAMPLE)]
    median = np.median(some, axis=0)
    spread = np.median(np.abs(some - median), axis=0)
    spread += spread.mean() + 1e-6
    distances = np.stack([np.square((each - median) / spread).mean(axis=2) for each in pool.maps])
    ranking = np.argsort(-blurred(distances, 1).max(axis=(1, 2)), kind="stable")
    aside = np.isin(np.arange(len(ranking)), ranking[: int(_MOST_BAD * len(ranking))])
    if not aside.any() or len(set(pool.groups[~aside])) < 2:
        return np.zeros_like(aside)
    peaks = held_out_peaks(pool.maps, pool.groups, ~aside, description, radius)
    return aside & suspects(peaks, rate)
