"""Putting found objects into lines and words, in the order in which they are read."""

import numpy as np
import xarray as xr

from gmdbook.detection.objects import boxes_of

#: An object continues a line if its centre is within this share of a frame's height of the line's.
_SAME_LINE = 0.45
#: A line's course is the median of its last few objects, so it may slope or bend.
_REMEMBERED = 3
#: A space is wider than the line's usual gap by this share of the ink's height. Type has about 0.4.
_SPACE = 0.3
#: Where most gaps are spaces, as in a row of single digits, this share makes one all the same.
_CERTAIN_SPACE = 0.8


def reading_order(found: xr.Dataset) -> xr.Dataset:
    """The objects `found`, line by line from the top, and in each line from left to right.

    The result has two more variables: the ``line``, and the ``word`` within it, both from zero.

    Examples
    --------
    >>> from gmdbook.detection import make_scenes
    >>> _, truth = next(make_scenes(np.ones((4, 8, 8)), list("abcd"), 1, (40, 40), 4, lines=True))
    >>> ordered = reading_order(truth.isel(object=[3, 1, 0, 2]))
    >>> ordered.label.values.tolist(), ordered.line.values.tolist()
    (['a', 'b', 'c', 'd'], [0, 0, 0, 1])
    """
    frames, inks = boxes_of(found), boxes_of(found, "ink_" if "ink_left" in found.coords else "")
    lines = _lines(frames, inks[:, 1] + inks[:, 3] / 2)
    order = [member for line in lines for member in line]
    return found.isel(object=order).assign(
        line=("object", np.repeat(np.arange(len(lines)), list(map(len, lines)))),
        word=("object", np.array([word for line in lines for word in _words(inks[line])], int)),
    )


def read_lines(found: xr.Dataset) -> list[str]:
    """The labels of the objects `found` as lines of text, with a space between words.

    Labels of more than one character are all parted by spaces.

    Examples
    --------
    >>> from gmdbook.detection import make_scenes
    >>> _, truth = next(make_scenes(np.ones((4, 8, 8)), [2, 0, 0, 1], 1, (40, 40), 4, lines=True))
    >>> read_lines(truth)
    ['200', '1']
    """
    ordered = reading_order(found)
    labels = [str(label) for label in ordered.label.values]
    spaced = np.diff(ordered.word.values, prepend=0) > 0
    long_labels = any(len(label) > 1 for label in labels)
    lines = [""] * len(np.unique(ordered.line))
    for label, line, space in zip(labels, ordered.line.values, spaced, strict=True):
        lines[line] += " " + label if lines[line] and (space or long_labels) else label
    return lines


def _lines(frames: np.ndarray, columns: np.ndarray) -> list[list[int]]:
    """The objects of each line, gathered in one sweep from left to right along `columns`."""
    # A frame keeps to the line even where its ink, like that of a comma, does not.
    places = np.stack([frames[:, 0] + frames[:, 2] / 2, frames[:, 2]], axis=1)
    lines: list[list[int]] = []
    courses = np.empty((len(frames), 2))
    for number in np.argsort(columns, kind="stable").tolist():
        (middles, heights), (middle, height) = courses[: len(lines)].T, places[number]
        offsets = np.abs(middles - middle) / np.maximum(heights, max(height, 1))
        line = int(offsets.argmin()) if offsets.min(initial=np.inf) < _SAME_LINE else len(lines)
        if line == len(lines):
            lines.append([])
        lines[line].append(number)
        courses[line] = np.median(places[lines[line][-_REMEMBERED:]], axis=0)
    # On a page that is turned, a short line may lie higher than the middle of the one above it.
    steps = [(np.diff(places[line, 0]).sum(), np.ptp(columns[line])) for line in lines]
    drop, run = np.sum([(0, 1), *steps], axis=0)
    return sorted(lines, key=lambda line: np.mean(places[line, 0] - drop / run * columns[line]))


def _words(boxes: np.ndarray) -> np.ndarray:
    """The word of each of a line's `boxes`."""
    height = max(np.quantile(boxes[:, 2], 0.75), 1)
    # A 1 is given about as much room as other digits, so some of the paper beside it is its own.
    room = np.maximum(0.5 * height - boxes[:, 3], 0) / 4
    gaps = (boxes[1:, 1] - boxes[:-1, 1] - boxes[:-1, 3] - room[1:] - room[:-1]) / height
    usual = np.median(gaps) if len(gaps) else 0
    return np.append(0, np.cumsum(gaps > min(max(usual, 0) + _SPACE, _CERTAIN_SPACE)))
