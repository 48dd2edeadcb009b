"""The corpus that a chapter runs on."""

import atexit
import dataclasses
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any, Self

import numpy as np
import xarray as xr
from PIL import Image

import gmdbook as gb
from gmdbook.book.photographs import photo_tiles
from gmdbook.errors import GmdbookError, check_path
from gmdbook.inputs.sampling import ranks_in_class
from gmdbook.search.duplicates import duplicate_groups

#: One part in so many is held out, where the images bring no split of their own.
_PARTS = 4


@dataclasses.dataclass(frozen=True, repr=False)
class Corpus:
    """Training and test images, (n, height, width[, channels]) from 0 to 1, and their labels.

    Both parts are shuffled so that the classes take turns: any first few are a fair sample.
    `about_train` and `about_test` hold each image's ``file`` and ``group``, where it has them.
    """

    name: str
    X_train: np.ndarray
    y_train: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    about_train: xr.Dataset = dataclasses.field(default_factory=xr.Dataset)
    about_test: xr.Dataset = dataclasses.field(default_factory=xr.Dataset)

    @classmethod
    def of(cls, train: xr.Dataset, test: xr.Dataset, name: str = "your images") -> Self:
        """A corpus from the two parts that `hold_out` gives."""
        about = [part.drop_vars(["image", "label"]) for part in (train, test)]
        arrays = train.image.values, train.label.values, test.image.values, test.label.values
        return cls(name, *arrays, *about)

    @property
    def classes(self) -> np.ndarray:
        """The labels, sorted."""
        return np.unique(self.y_train)

    @property
    def shape(self) -> tuple[int, int]:
        """The height and width of an image."""
        return self.X_train.shape[1], self.X_train.shape[2]

    @property
    def is_digits(self) -> bool:
        """Whether this is one of the digit corpora, for which the chapters' claims are made."""
        return self.name in ("sample", "usps", "mnist")

    @property
    def named_images(self) -> xr.DataArray:
        """`X_train` with its files, so that a classifier fitted on it can name them."""
        return _named(self.X_train, self.about_train)

    @property
    def named_test_images(self) -> xr.DataArray:
        """`X_test` with its files, and their own sizes, which a classifier may use."""
        return _named(self.X_test, self.about_test)

    def subset(self, train: int | None = None, test: int | None = None) -> Self:
        """At most so many training and test images."""
        return self._with_parts(self._train(slice(train)), self._test(slice(test)))

    def per_class(self, count: int) -> Self:
        """At most `count` training images of each class."""
        kept = np.concatenate([np.flatnonzero(self.y_train == k)[:count] for k in self.classes])
        return self._with_parts(self._train(np.sort(kept)), self._test(slice(None)))

    def validation(self, count: int) -> Self:
        """A corpus for choosing settings, which tests on up to `count` of the training images."""
        total = len(self.y_train)
        held = np.arange(total) >= total - min(count, max(1, round(total / _PARTS)))
        if "group" in self.about_train:
            held = _whole_groups(self.y_train, self.about_train.group.values)
        return self._with_parts(self._train(~held), self._train(np.flatnonzero(held)[:count]))

    def examples(self, label: Any, count: int = 1) -> np.ndarray:
        """The first `count` training images of a class: (count, height, width)."""
        if label not in self.classes.tolist():
            raise GmdbookError(f"{self.name} has no class {label!r}; see data.classes.")
        return self.X_train[np.flatnonzero(self.y_train == label)[:count]]

    def typical(self, label: Any) -> np.ndarray:
        """The training image of a class that is nearest to its mean: (height, width)."""
        images = self.examples(label, len(self.y_train))
        return images[gb.pairwise_distances(images, images.mean(axis=0)[None]).argmin()]

    def error(self, classifier: Any) -> float:
        """The share of test images, in per cent, that a fitted `classifier` gets wrong."""
        return 100 * int(np.sum(classifier.predict(self.X_test) != self.y_test)) / len(self.y_test)

    def trial(self, classifier: Any) -> float:
        """Fit `classifier` on the training images, and return its `error`."""
        return self.error(classifier.fit(self.X_train, self.y_train))

    def write_folder(self, folder: str | os.PathLike[str], with_test: bool = False) -> Path:
        """Save the training images as PNG files in a new `folder`, one subfolder per class.

        `with_test` puts them under train/, and the test images under test/.
        """
        root = check_path("folder", folder)
        _write_classes(root / "train" if with_test else root, self.X_train, self.y_train)
        if with_test:
            _write_classes(root / "test", self.X_test, self.y_test)
        return root

    def _train(self, chosen: Any) -> tuple[Any, ...]:
        about = self.about_train.isel(sample=chosen, missing_dims="ignore")
        return self.X_train[chosen], self.y_train[chosen], about

    def _test(self, chosen: Any) -> tuple[Any, ...]:
        about = self.about_test.isel(sample=chosen, missing_dims="ignore")
        return self.X_test[chosen], self.y_test[chosen], about

    def _with_parts(self, train: tuple[Any, ...], test: tuple[Any, ...]) -> Self:
        return type(self)(self.name, train[0], train[1], test[0], test[1], train[2], test[2])

    def __repr__(self) -> str:
        return (
            f"Corpus {self.name!r}: {len(self.y_train):,} training and {len(self.y_test):,} test "
            f"images of {self.shape[0]}×{self.shape[1]} pixels, in {len(self.classes)} classes"
        )


def _named(images: np.ndarray, about: xr.Dataset) -> xr.DataArray:
    return xr.DataArray(images, about.coords, ("sample", "row", "col", "channel")[: images.ndim])


def _write_classes(root: Path, images: np.ndarray, labels: np.ndarray) -> None:
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        (root / str(label)).mkdir(parents=True, exist_ok=True)
        with (root / str(label) / f"{index:04}.png").open("xb") as file:
            Image.fromarray(np.rint(255 * image).astype(np.uint8)).save(file, "png")


def _corpus_names() -> list[str]:
    return [*gb.datasets.names(), "photo-tiles"]


def corpus(default: str = "sample", train: int | None = None, test: int | None = None) -> Corpus:
    """Load the corpus that ``GMDBOOK_CORPUS`` names, or else `default`, and say which it is.

    `train` and `test` cap the number of images, so that a chapter stays quick on any corpus.
    """
    chosen = os.environ.get("GMDBOOK_CORPUS") or default
    data = load_corpus(chosen).subset(train, test)
    print(f"{data}{'' if chosen == default else ' (chosen by GMDBOOK_CORPUS)'}")
    if chosen in _corpus_names() and Path(chosen).is_dir():
        print(f'That is the book\'s own. For your folder of that name, write "./{chosen}".')
    return data


def example_folder(default: str = "sample", train: int = 300, test: int = 500) -> Path:
    """A folder of image files to practise on, which is removed when Python ends.

    It holds so many images of the corpus that ``GMDBOOK_CORPUS`` names, or else of `default`. If
    that names a folder, it is that folder.
    """
    chosen = os.environ.get("GMDBOOK_CORPUS") or default
    if chosen not in _corpus_names():
        return check_path("GMDBOOK_CORPUS", chosen)
    data, folder = load_corpus(chosen).subset(train, test), tempfile.mkdtemp(prefix="gmdbook-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return data.write_folder(folder, with_test=True)


def load_corpus(name: str | os.PathLike[str], size: Any = None) -> Corpus:
    """A corpus of `gmdbook.datasets`, or a folder with one subfolder per class, read at `size`.

    "photo-tiles" is `photo_tiles`, at its own size. A `Path` is always a folder. The images are
    divided by `hold_out`. A groups.csv in the folder gives their groups, in its column "group".
    """
    if name in _corpus_names():
        data = photo_tiles() if name == "photo-tiles" else gb.datasets.load(str(name), size)
        return Corpus.of(*hold_out(data), str(name))
    if not (folder := check_path("name", name)).is_dir():
        raise GmdbookError(
            f"{str(name)!r} is neither a folder nor a corpus ({', '.join(_corpus_names())}). "
            f"It was looked for at {folder.absolute()}."
        )
    column = "group" if (folder / "groups.csv").is_file() else None
    data = gb.read_folder(folder, size, group_column=column)
    return Corpus.of(*hold_out(data), str(folder.absolute()))


def hold_out(data: xr.Dataset) -> tuple[xr.Dataset, xr.Dataset]:
    """Divide what `gmdbook.read_folder` gives into images to train on and images to test on.

    It follows the ``split`` if there is one. Otherwise a quarter of each class is held out, and
    groups and duplicates stay on one side. In both parts the classes take turns.
    """
    labels = data.label.values
    if len(np.unique(labels)) < 2:
        raise GmdbookError("All images are of one class: put each class in a subfolder of its own.")
    parts = set(data.split.values) if "split" in data else set()
    if len(parts) > 1:
        tested = data.split.values == min(parts - {"train"})
    elif np.unique(labels, return_counts=True)[1].max() < 3:
        raise GmdbookError(
            "There are too few images to hold any out: give three or more per class."
        )
    else:
        groups = duplicate_groups(data.image.values, data.group.values if "group" in data else None)
        tested = _progress_through_class(labels) > 1 - 1 / _PARTS
        if len(np.unique(groups)) < len(labels):
            data, tested = data.assign(group=("sample", groups)), _whole_groups(labels, groups)
    train, test = (
        part[np.argsort(_progress_through_class(labels[part]), kind="stable")]
        for part in (np.flatnonzero(~tested), np.flatnonzero(tested))
    )
    return data.isel(sample=train), data.isel(sample=test)


def _whole_groups(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Which images to hold out, so that no group is on both sides."""
    return np.asarray(gb.evaluation.assign_folds(labels, _PARTS, groups)) == 0


def _progress_through_class(labels: np.ndarray) -> np.ndarray:
    """Each image's place, from 0 to 1, in a fixed shuffle of its class."""
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    return (ranks_in_class(classes) + 0.5) / sizes[classes]
