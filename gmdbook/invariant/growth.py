"""Adding images to a training set."""

import dataclasses

import numpy as np
import pandas as pd

from gmdbook.errors import GmdbookError
from gmdbook.inputs.training import TrainingSet


def joined_training(earlier: TrainingSet, added: TrainingSet) -> TrainingSet:
    """One training set of two whose images have the same size. Positions count on."""
    both = earlier, added
    if len({isinstance(training.classes[0], str) for training in both}) > 1:
        raise GmdbookError("y must hold text if the earlier labels did, and numbers if they did.")
    given = np.concatenate([training.classes[training.labels] for training in both])
    classes, labels = np.unique(given, return_inverse=True)
    first = max(map(len, _by_position(earlier)), default=earlier.positions.max() + 1)
    counts = first, max(map(len, _by_position(added)), default=added.positions.max() + 1)

    def along_positions(name: str, gap: np.ndarray) -> np.ndarray | None:
        parts = [getattr(training, name) for training in both]
        if all(part is None for part in parts):
            return None
        pairs = zip(parts, counts, strict=True)
        return np.concatenate([gap.repeat(n, axis=0) if own is None else own for own, n in pairs])

    positions = np.append(earlier.positions, added.positions + first)
    groups = np.append(earlier.groups, added.groups + earlier.groups.max() + 1)
    group_names = along_positions("group_names", np.array([""]))
    if group_names is not None:
        # A group that goes on from an earlier call is the same group.
        named = group_names[positions] != ""
        groups[named] = groups.max() + 1 + pd.factorize(group_names[positions][named])[0]
    return dataclasses.replace(
        earlier,
        rows=np.concatenate([earlier.rows[:], added.rows[:]]),
        labels=labels,
        classes=classes,
        weights=np.append(earlier.weights, added.weights),
        positions=positions,
        is_copy=np.append(earlier.is_copy, added.is_copy),
        groups=pd.factorize(groups)[0],
        names=along_positions("names", np.array([""])),
        sizes=along_positions("sizes", np.full((1, 2), np.nan)),
        group_names=group_names,
    )


def _by_position(training: TrainingSet) -> list[np.ndarray]:
    arrays = training.names, training.sizes, training.group_names
    return [array for array in arrays if array is not None]
