"""No constant in the code can move a saved model's answers unnoticed."""

import dataclasses
import pkgutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
from saved.constants import as_numbers, constants_read
from saved.make import answer

import gmdbook as gb
from gmdbook.storage.registry import TAGS, tagged
from gmdbook.values import Record

HERE = Path(__file__).parent
LISTED = tomllib.loads((HERE / "constants.toml").read_text("utf-8"))
FREE = {f"gmdbook.{name}" for names in LISTED["free"].values() for name in names}
FIXED = {f"gmdbook.{name}": v for kind in LISTED["fixed"].values() for name, v in kind.items()}


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("GMDBOOK_THREADS", "1")


@pytest.fixture(scope="module")
def answers(fitted, tmp_path_factory):
    """A function that loads a file of every model, and gives its answers by name."""
    folder = tmp_path_factory.mktemp("models")
    for name, (model, _) in fitted.items():
        gb.save(model, folder / name)
    return lambda: {name: answer(gb.load(folder / name), fitted[name][1]) for name in fitted}


def test_the_trace_follows_compiled_loops_and_leaves_out_what_only_fitting_reads(fitted):
    model, images = fitted["anomaly"]
    assert constants_read(lambda: model.predict(images))["gmdbook.anomaly.matching.ABSENT"]
    model, images = fitted["momentnormalizer"]
    share = "gmdbook.features.normalisation._NOISE_SHARE"
    assert share in constants_read(lambda: type(model)().fit(images))
    assert share not in constants_read(lambda: model.transform(images))


def test_every_constant_that_a_loaded_model_reads_has_a_reason_to_stay_in_the_code(answers, fitted):
    read = constants_read(answers)
    model, images = fitted["neighbors"]
    recoded = (255 * images).astype(np.uint16), np.rint(255 * images), 2 * images - 1
    read |= constants_read(lambda: [gb.classify_images(model, each) for each in recoded])
    unlisted = {name: read[name] for name in sorted(read.keys() - FREE - FIXED.keys())}
    assert not unlisted, f"store in the model, or if not tuned, list in constants.toml: {unlisted}"


def test_the_listed_constants_exist_and_the_fixed_ones_are_as_they_were():
    found = {name: as_numbers(pkgutil.resolve_name(name)) for name in FREE | FIXED.keys()}
    assert {name: found[name] for name in FIXED} == FIXED


def test_other_block_sizes_leave_the_answers_as_they_were(answers, monkeypatch):
    # A compiled loop keeps the value that it was compiled with, and its callers rely on that.
    before, compiled = answers(), constants_read(answers, compiled_only=True)
    for name in {f"gmdbook.{name}" for name in LISTED["free"]["speed"]} - compiled.keys():
        monkeypatch.setattr(name, max(2, int(pkgutil.resolve_name(name) // 256)))
    for name, found in answers().items():
        scale = np.abs(before[name]).max()
        np.testing.assert_allclose(found, before[name], 1e-3, 1e-4 * scale, err_msg=name)


def retuned(value):
    """`value`, with another number in the place of each."""
    if isinstance(value, Record):
        return dataclasses.replace(value, **{k: retuned(v) for k, v in vars(value).items()})
    if isinstance(value, tuple):
        return tuple(map(retuned, value))
    if type(value) is float:
        return 0.95 * value
    return value + 1 if type(value) is int else value


def test_other_defaults_leave_a_loaded_models_answers_as_they_were(answers, fitted, monkeypatch):
    before = answers()
    # The defaults of public classes are documented, and so are no release's to change.
    for kind in (tagged(tag) for tag in TAGS.keys() - set(gb.__all__) | {"Detector"}):
        for field in dataclasses.fields(kind) if issubclass(kind, Record) else ():
            if field.name in vars(kind) and (kind is not gb.Detector or field.name == "tuning"):
                monkeypatch.setattr(kind, field.name, retuned(field.default))
        if issubclass(kind, Record) and kind is not gb.Detector:
            monkeypatch.setattr(kind.__init__, "__defaults__", retuned(kind.__init__.__defaults__))
    for name, found in answers().items():
        np.testing.assert_array_equal(found, before[name], name)
    # The new defaults would have made a difference.
    for name in "detector-strokes", "detector-windows", "joint-search":
        model, images = fitted[name]
        changed = answer(model.replace(tuning=type(model).tuning), images)
        assert not np.array_equal(changed, before[name]), name


def defaulted(record):
    """The values of those fields of `record` that have a number or a tuning as their default."""
    fields = (f for f in dataclasses.fields(record) if f.default not in (None, dataclasses.MISSING))
    return {field.name: getattr(record, field.name) for field in fields}


def test_format_1_gets_the_values_with_which_format_2_began():
    """If this fails, a default has changed: let `storage.upgrade` give format 1 the earlier one."""
    for old, new in {"detector": "detector-windows", "joint-search": "joint-search"}.items():
        first, second = gb.load(HERE / f"format-1/{old}.nc"), gb.load(HERE / f"format-2/{new}.nc")
        assert first.tuning == second.tuning
        assert first.background.tuning == second.background.tuning
        for part in "input_", "references_":
            earlier, later = (getattr(each.classifier, part) for each in (first, second))
            assert defaulted(earlier) == defaulted(later) != {}
