"""The corpus that a chapter runs on."""

import dataclasses
import os
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

import gmdbook as gb
from gmdbook.book.photographs import photo_tiles
from gmdbook.errors import GmdbookError, check_path

_HELD_OUT = 0.25


@dataclasses.dataclass(frozen=True, repr=False)
class Corpus:
    """Training and test images, (n, height, width[, channels]) from 0 to 1, and their labels.

    Both parts are shuffled so that the classes take turns: any first few are a fair sample.
    """

    name: str
    X_train: np.ndarray
    y_train: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray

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

    def subset(self, train: int | None = None, test: int | None = None) -> Self:
        """At most so many training and test images."""
        parts = self.X_train[:train], self.y_train[:train], self.X_test[:test], self.y_test[:test]
        return type(self)(self.name, *parts)

    def per_class(self, count: int) -> Self:
        """At most `count` training images of each class."""
        kept = np.concatenate([np.flatnonzero(self.y_train == k)[:count] for k in self.classes])
        kept.sort()
        return dataclasses.replace(self, X_train=self.X_train[kept], y_train=self.y_train[kept])

    def validation(self, count: int) -> Self:
        """A corpus for choosing settings, which tests on up to `count` of the training images."""
        count = min(count, max(1, round(_HELD_OUT * len(self.y_train))))
        held = np.zeros(len(self.y_train), bool)
        held[-count:] = True
        parts = self.X_train[~held], self.y_train[~held], self.X_train[held], self.y_train[held]
        return type(self)(self.name, *parts)

    def examples(self, label: Any, count: int = 1) -> np.ndarray:
        """The first `count` training images of a class: (count, height, width)."""
        return self.X_train[np.flatnonzero(self.y_train == label)[:count]]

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

    def __repr__(self) -> str:
        return (
            f"Corpus {self.name!r}: {len(self.y_train):,} training and {len(self.y_test):,} test "
            f"images of {self.shape[0]}×{self.shape[1]} pixels, in {len(self.classes)} classes"
        )


def _write_classes(root: Path, images: np.ndarray, labels: np.ndarray) -> None:
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        (root / str(label)).mkdir(parents=True, exist_ok=True)
        with (root / str(label) / f"{index:04}.png").open("xb") as file:
            Image.fromarray(np.rint(255 * image).astype(np.uint8)).save(file, "png")


def corpus(default: str = "sample", train: int | None = None, test: int | None = None) -> Corpus:
    """Load the corpus that ``GMDBOOK_CORPUS`` names, or else `default`, and say which it is.

    `train` and `test` cap the number of images, so that a chapter stays quick on any corpus.
    """
    chosen = os.environ.get("GMDBOOK_CORPUS") or default
    data = load_corpus(chosen).subset(train, test)
    print(f"{data}{'' if chosen == default else ' (chosen by GMDBOOK_CORPUS)'}")
    return data


def load_corpus(name: str, size: Any = None) -> Corpus:
    """A corpus of `gmdbook.datasets`, or a folder with one subfolder a class, read at `size`.

    "photo-tiles" is `photo_tiles`, at its own size. Where there is no test set,
    a quarter of each class is held out.
    """
    if name == "photo-tiles":
        data = photo_tiles()
    elif name in gb.datasets.names():
        data = gb.datasets.load(name, size)
    elif check_path("name", name).is_dir():
        data = gb.read_folder(name, size)
    else:
        known = ", ".join([*gb.datasets.names(), "photo-tiles"])
        raise GmdbookError(
            f"{name!r} is neither a folder nor a corpus ({known}). "
            f"It was looked for at {check_path('name', name).absolute()}."
        )
    images, labels = data.image.values, data.label.values
    tested = data.split.values == "test" if "split" in data else np.zeros(len(labels), bool)
    if not tested.any():
        tested = _progress_through_class(labels) > 1 - _HELD_OUT
    if not tested.any():
        raise GmdbookError(
            f"{name} has too few images to hold any out: give three or more a class."
        )
    train, test = (
        part[np.argsort(_progress_through_class(labels[part]), kind="stable")]
        for part in (np.flatnonzero(~tested), np.flatnonzero(tested))
    )
    return Corpus(name, images[train], labels[train], images[test], labels[test])


def _progress_through_class(labels: np.ndarray) -> np.ndarray:
    """Each image's place, from 0 to 1, in a fixed shuffle of its class."""
    rng = np.random.default_rng(0)
    progress = np.empty(len(labels))
    for label in np.unique(labels):
        members = rng.permutation(np.flatnonzero(labels == label))
        progress[members] = (np.arange(len(members)) + 0.5) / len(members)
    return progress
