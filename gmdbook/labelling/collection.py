"""The images on the bench: read once, described once, and shown on demand."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gmdbook.compute.blas import serial_blas
from gmdbook.errors import GmdbookError
from gmdbook.evaluation.quick import Descriptions
from gmdbook.images.resizing import shrunk_shape
from gmdbook.inputs.arrays import even_sample
from gmdbook.invariant.sizing import USUAL_SIDE, at_most
from gmdbook.io.folders import read_stack, usual_shape
from gmdbook.io.reading import read_image
from gmdbook.io.writing import reads_back
from gmdbook.plots.colours import shown_range, thumbnail_uri
from gmdbook.search.duplicates import first_copies

#: The most images on one bench. They take about 2 GB while they are described.
MOST_IMAGES = 30_000
_THUMBNAIL_SIDE = 224


class Collection:
    """Those of the `listed` files in `folder` that can be labelled.

    Attributes
    ----------
    files, positions : their paths inside the folder, and the position of each path.
    first : the position of each image's first copy.
    left_out : why each other file is not among them.
    """

    @serial_blas()
    def __init__(self, folder: Path, listed: Sequence[str]) -> None:
        if len(listed) > MOST_IMAGES:
            raise GmdbookError(
                f"{folder} has {len(listed):,} images, and a bench takes {MOST_IMAGES:,}. Label a "
                "part of them, and let `gmdbook predict` do the rest."
            )
        paths = [folder / file for file in listed]
        stack = read_stack(paths, at_most(usual_shape(paths), USUAL_SIDE))
        faults = {
            n: f"A table cannot name {file!r}."
            for n, file in enumerate(listed)
            if not reads_back(file)
        }
        faults |= stack.faults
        kept = np.setdiff1d(np.arange(len(listed)), list(faults))
        if len(kept) < 2:
            raise GmdbookError(f"{folder} has fewer than two images that can be read.")
        images = stack.images[kept] if faults else stack.images
        self.folder, self.left_out = folder, list(faults.values())
        self.files = [listed[n] for n in kept]
        self.positions = {file: n for n, file in enumerate(self.files)}
        self.first, self.described = first_copies(images), Descriptions.of(images)
        self._shapes = stack.shapes[kept]
        self._limits = shown_range(images[even_sample(len(images), 200)])
        self.picture = functools.lru_cache(512)(self._picture)

    def _picture(self, file: str) -> str:
        """The file in its own proportions, as a ``data:`` address; empty if the file is gone."""
        shape = shrunk_shape(tuple(self._shapes[self.positions[file]].tolist()), _THUMBNAIL_SIDE)
        try:
            image = read_image(self.folder / file, shape)
        except GmdbookError:
            return ""
        return thumbnail_uri(image, self._limits, _THUMBNAIL_SIDE)
