from pathlib import Path

import numpy as np
import pytest
from saved.make import answer, estimators, fitted_models

import gmdbook as gb
from gmdbook.estimator import Estimator
from gmdbook.storage import FORMAT_VERSION

HERE = Path(__file__).parent


@pytest.mark.parametrize("path", sorted(HERE.glob("format-*/*.nc")), ids=lambda path: path.stem)
def test_a_file_of_any_release_answers_as_it_did(path):
    with np.load(path.with_suffix(".npz")) as expected:
        found, wanted = answer(gb.load(path), expected["images"]), expected["answer"]
    assert wanted.size
    np.testing.assert_allclose(found, wanted, rtol=1e-2, atol=1e-3 * np.abs(wanted).max())


def test_every_estimator_answers_exactly_as_before_it_was_saved(tmp_path):
    for name, model, images in fitted_models():
        expected = answer(model, images)
        gb.save(model, tmp_path / name)
        np.testing.assert_array_equal(answer(gb.load(tmp_path / name), images), expected, name)
        assert (HERE / f"format-{FORMAT_VERSION}" / f"{name}.nc").exists(), "run make.py"


def test_no_public_estimator_is_left_out():
    public = [getattr(package, name) for package in (gb, gb.features) for name in package.__all__]
    kinds = {kind for kind in public if isinstance(kind, type) and issubclass(kind, Estimator)}
    assert kinds <= set(map(type, estimators().values()))
