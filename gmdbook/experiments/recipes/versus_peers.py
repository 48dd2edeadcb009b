"""Whether `InvariantClassifier` differs from its peers, by paired tests on stored answers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from gmdbook.datasets.sources import FOLDERS
from gmdbook.evaluation import compare
from gmdbook.experiments.declaration import Cell, Recipe
from gmdbook.experiments.predictions import load_predictions
from gmdbook.experiments.recipes.invariant import PEERS, TASKS, invariant, peer_result, splits

paired = Recipe(
    "versus-peers",
    "InvariantClassifier's error less that of each peer, by paired tests",
    corpora=invariant.corpora,
    note="It reads the stored answers of invariant-classifier, users-folders and their peers. A "
    "patient, a smear or an object counts once, and so does an image that several splits test. "
    "The folders' test images count singly, since their groups are not known. Each test is "
    "two-sided, with no correction for their number.",
)


def _difference(ours: xr.Dataset, theirs: xr.Dataset, groups: Any = None, **at: str) -> list[Cell]:
    found = {name: value.item() for name, value in compare(ours, theirs, groups).items()}
    gap = Cell(found["difference"], "% points", low=found["low"], high=found["high"])
    return [gap.at(**at, measure="difference"), Cell(found["p"], "p").at(**at, measure="p")]


@paired.step(task=TASKS)
def on_grey_tasks(task: str) -> Iterator[Cell]:
    ours = load_predictions("invariant-classifier", task=task, measure="error")
    groups = np.concatenate([split.test_groups for split in splits(task)])
    for peer in PEERS:
        theirs = load_predictions(peer_result(peer, task), task=task, measure="error")
        yield from _difference(ours, theirs, groups, model="default", peer=peer)


@paired.step(task=FOLDERS)
def on_folders(task: str) -> Iterator[Cell]:
    theirs = load_predictions("users-folders-probe", folder=task)
    ours = load_predictions("users-folders", folder=task, images="all")
    yield from _difference(ours, theirs, model="default", peer="probe")
    ours = load_predictions("users-folders-network", folder=task)
    yield from _difference(ours, theirs, model="with the network", peer="probe")
