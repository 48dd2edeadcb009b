"""The threshold that new good images pass at a stated rate, from the scores of held-out ones."""

import math
from typing import Any

import numpy as np

from gmdbook.errors import check_number

#: `out_of_reach` adds at most this share to the false alarms, if their tail is exponential.
_SHARE_OF_RATE = 0.2
#: With fewer scores, their quartiles say too little about their tail.
_FEWEST_FOR_BULK = 12


def check_false_alarms(rate: Any) -> float:
    """Return the share `rate` as a float, or refuse it."""
    return check_number("false_alarms, a share such as 0.05,", rate, above=0, most=0.5)


def alarm_threshold(strangeness: np.ndarray, rate: float) -> float:
    """The value that a new image's strangeness exceeds with probability `rate`.

    A new image is equally likely to fall into each of the n + 1 gaps between the held-out values.
    A rate below 1 / (n + 1) lies past them all, and is reached along an exponential tail.

    >>> alarm_threshold(np.arange(1.0, 20), 0.1)
    18.0
    """
    ordered = np.sort(strangeness)
    threshold = float(np.quantile(ordered, 1 - rate, method="weibull"))
    if (shortfall := rate * (len(ordered) + 1)) < 1:
        upper = ordered[(len(ordered) - 1) // 2 :]
        threshold -= float(np.mean(upper[1:] - upper[0])) * math.log(shortfall)
    return threshold


def out_of_reach(strangeness: np.ndarray, rate: float) -> float:
    """The value that, to judge by the bulk of `strangeness`, good images pass far below `rate`."""
    lower, median, upper = np.quantile(strangeness, [0.25, 0.5, 0.75])
    if len(strangeness) < _FEWEST_FOR_BULK or upper == lower:
        return math.inf
    # An exponential tail halves from the median to the upper quartile. Its error is allowed for.
    halving = max(upper - median, (upper - lower) / 2) * (1 + 3 / math.sqrt(len(strangeness)))
    return float(median + halving * math.log2(0.5 / (_SHARE_OF_RATE * rate)))
