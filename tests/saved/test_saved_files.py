"""Files that releases wrote open whole.

In ``format-1/invariant-wrapped`` and ``invariant-detector``, the megabytes of fitted state that
are never read were set to None before the release saved them.
"""

from pathlib import Path

import numpy as np
import pytest
from saved.make import NEED_A_NETWORK, answer

import gmdbook as gb
from gmdbook.estimator import Estimator
from gmdbook.storage import FORMAT_VERSION
from gmdbook.storage.registry import tag_of

HERE = Path(__file__).parent
DERIVED_AGAIN = sorted(HERE.glob("format-1/invariant*.nc"))
UNCHANGED = sorted(set(HERE.glob("format-*/*.nc")) - set(DERIVED_AGAIN))


def answers(model, path):
    """What the loaded `model` answers now, and what it answered when it was saved."""
    with np.load(path.with_suffix(".npz")) as expected:
        assert expected["answer"].size
        return answer(model, expected["images"]), expected["answer"]


@pytest.mark.parametrize("path", UNCHANGED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_file_of_any_release_answers_as_it_did(path, tmp_path):
    model = gb.load(path)
    found, wanted = answers(model, path)
    np.testing.assert_allclose(found, wanted, rtol=1e-2, atol=1e-3 * np.abs(wanted).max())
    gb.save(model, tmp_path / "again.nc")
    np.testing.assert_array_equal(answers(gb.load(tmp_path / "again.nc"), path)[0], found)


@pytest.mark.parametrize("path", DERIVED_AGAIN, ids=lambda path: path.stem)
def test_an_invariant_classifier_of_format_1_decides_as_it_did(path):
    model = gb.load(path)
    found, wanted = answers(model, path)
    if isinstance(model, gb.Detector):
        # The first four rows are the boxes.
        np.testing.assert_allclose(np.sort(found[:4]), np.sort(wanted[:4]), atol=2)
    else:
        sure = wanted.max(axis=1) > 0.8
        assert sure.sum() >= 3
        assert np.mean(found[sure].argmax(axis=1) == wanted[sure].argmax(axis=1)) > 0.95


def test_an_invariant_classifier_of_format_1_keeps_all_that_it_was_given():
    model = gb.load(HERE / "format-1/invariant-scans.nc")
    training = model.training_
    with np.load(HERE / "format-1/invariant-scans.npz") as given:
        kept = given["weights"] > 0
        images, files = given["training_images"][kept], given["files"][kept]
        np.testing.assert_array_equal(training.rows[:].reshape(images.shape), images)
        np.testing.assert_array_equal(training.classes[training.labels], given["labels"][kept])
        np.testing.assert_array_equal(training.weights, given["weights"][kept])
    for n in (0, 70, -1):
        assert files[n] in model.explain(images[n]).file.values


def test_every_estimator_answers_exactly_as_before_it_was_saved(tmp_path, fitted):
    folder = HERE / f"format-{FORMAT_VERSION}"
    for name, (model, images) in fitted.items():
        expected = answer(model, images)
        gb.save(model, tmp_path / name)
        np.testing.assert_array_equal(answer(gb.load(tmp_path / name), images), expected, name)
        if folder.exists():
            assert (folder / f"{name}.nc").exists(), "run make.py"
            lacking = vars(model).keys() - dir(gb.load(folder / f"{name}.nc"))
            assert not lacking, f"earlier files of {name} need an upgrade"


def test_no_public_estimator_is_left_out(fitted):
    public = [getattr(package, name) for package in (gb, gb.features) for name in package.__all__]
    kinds = {kind for kind in public if isinstance(kind, type) and issubclass(kind, Estimator)}
    left_out = kinds - {type(model) for model, _ in fitted.values()}
    assert {kind.__name__ for kind in left_out} <= NEED_A_NETWORK
    assert [kind for kind in kinds if tag_of(kind) is None] == []
