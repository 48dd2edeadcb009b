"""Whether the statuses keep their promises on new images."""

import functools
from collections.abc import Iterator

import numpy as np
import xarray as xr

from gmdbook import datasets
from gmdbook.classifiers.status import classify_images
from gmdbook.errors import GmdbookError
from gmdbook.experiments.declaration import Cell, Recipe
from gmdbook.invariant.classifier import InvariantClassifier

_CORPORA = ("white-cells", "leaves", "eurosat", "radiographs")
_TARGET = 2

statuses = Recipe(
    "statuses",
    f"The statuses of new images, with a target error of {_TARGET}%",
    _CORPORA,
    note="`InvariantClassifier()` is fitted on each corpus's training part, with its groups, and "
    "`classify_images` judges its test part. The strangers are every fourth test image of the "
    "other three corpora. Where the held-out images cannot support the target, no image is ok.",
)


@functools.cache
def _part(corpus: str, split: str) -> xr.Dataset:
    data = datasets.load(corpus)
    return data.isel(sample=data.split.values == split)


@statuses.step(corpus=_CORPORA)
def _promises(corpus: str) -> Iterator[Cell]:
    train, test = _part(corpus, "train"), _part(corpus, "test")
    model = InvariantClassifier().fit(train.image, train.label, groups=train.get("group"))
    try:
        found, note = classify_images(model, test.image, target_error=_TARGET), ""
    except GmdbookError as refusal:
        found, note = classify_images(model, test.image), str(refusal)
    wrong, ok = found.label.values != test.label.values, (found.status.values == "ok") & (not note)
    others = (_part(other, "test").image[::4] for other in _CORPORA if other != corpus)
    strangers = np.concatenate([classify_images(model, each).status.values for each in others])

    def share(chosen: np.ndarray, measure: str, note: str = "") -> Cell:
        return Cell.of_counts(int(chosen.sum()), len(chosen), "%", note=note).at(measure=measure)

    yield share(wrong, "wrong, of all")
    yield share(ok, "ok", note)
    if ok.any():
        yield share(wrong[ok], "wrong, of those ok")
    yield share(found.status.values == "unfamiliar", "unfamiliar")
    yield share(strangers == "unfamiliar", "unfamiliar, of strangers")
