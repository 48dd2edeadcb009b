"""No constant in the code can move a saved model's answers unnoticed."""

import json
import pkgutil
from pathlib import Path

import pytest
from saved.constants import as_numbers, constants_read
from saved.make import constants_behind

import gmdbook as gb
from gmdbook.storage import FORMAT_VERSION

PINNED = Path(__file__).parent / f"format-{FORMAT_VERSION}" / "constants.json"


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("GMDBOOK_THREADS", "1")


@pytest.fixture
def read(fitted, tmp_path):
    for name, (model, _) in fitted.items():
        gb.save(model, tmp_path / name)
    return constants_behind([(tmp_path / name, images) for name, (_, images) in fitted.items()])


def test_the_trace_follows_compiled_loops_and_leaves_out_what_only_fitting_reads(fitted):
    model, images = fitted["distortion"]
    assert constants_read(lambda: model.predict(images))["gmdbook.distances.distortion_loops.FAINT"]
    model, images = fitted["momentnormalizer"]
    share = "gmdbook.features.normalisation._NOISE_SHARE"
    assert share in constants_read(lambda: type(model)().fit(images))
    assert share not in constants_read(lambda: model.transform(images))


@pytest.mark.skipif(not PINNED.exists(), reason="run make.py")
def test_what_a_loaded_model_reads_from_the_code_is_as_it_was(read):
    pinned = json.loads(PINNED.read_text())
    assert read.keys() - pinned.keys() == set(), "store it in the model, or run make.py to pin it"
    # To change one, store it in the model, and give older files the pinned value. If it cannot
    # move an answer, or has only moved to another module, edit its line.
    assert {name: as_numbers(pkgutil.resolve_name(name)) for name in pinned} == pinned
