import dataclasses
import subprocess
import sys

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import gmdbook as gb
from gmdbook.distances.base import Distance, Metric
from gmdbook.storage import registry
from gmdbook.values import Value

IMAGES = np.random.default_rng(0).random((12, 6, 5), np.float32)
LABELS = np.arange(12) % 3


@pytest.fixture(autouse=True)
def nothing_registered(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    monkeypatch.setattr(registry, "_tags_of_registered", {})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.nc"


class PowerMetric(Metric):
    def references(self, rows):
        return self.space.points(rows)

    observations = references

    def pairs(self, observations, references, i, j, limits):
        return (np.abs(observations[i] - references[j]) ** self.power).sum(axis=1)


@dataclasses.dataclass(frozen=True)
class Power(Distance):
    power: float = 1

    def bind(self, space):
        metric = PowerMetric(space)
        metric.power = self.power
        return metric


def flat(images):
    return images.reshape(len(images), -1)


def test_a_distance_of_ones_own_is_saved_once_it_is_registered(path):
    model = gb.KernelDensityClassifier(Power(3)).fit(IMAGES, LABELS)
    with pytest.raises(gb.GmdbookError, match=r"model\.distance.*gb\.register\(Power\)"):
        gb.save(model, path)
    assert gb.register(Power) is Power
    gb.save(model, path)
    assert gb.load(path).distance == Power(3)
    expected = model.predict_proba(1 - IMAGES)
    np.testing.assert_array_equal(gb.load(path).predict_proba(1 - IMAGES), expected)
    registry._registered.clear()
    with pytest.raises(gb.GmdbookError, match=r"'Power'.*gb\.register"):
        gb.load(path)


def test_registered_scikit_learn_estimators_and_functions_are_saved(path):
    steps = FunctionTransformer(flat), StandardScaler(), PCA(4), LogisticRegression()
    model = gb.Combination([make_pipeline(*steps)]).fit(IMAGES, LABELS)
    for kind in (FunctionTransformer, flat, StandardScaler, PCA, LogisticRegression):
        with pytest.raises(gb.GmdbookError, match=rf"gb\.register\({kind.__name__}\)"):
            gb.save(model, path)
        gb.register(kind)
    gb.save(model, path)
    np.testing.assert_array_equal(gb.load(path).predict_proba(IMAGES), model.predict_proba(IMAGES))
    gb.save(gb.PCA(), path)
    assert type(gb.load(path)) is gb.PCA


def test_a_class_that_is_defined_again_takes_its_tag_over(path):
    def define():
        return gb.register(dataclasses.make_dataclass("Mine", ["r"], bases=(Value,), frozen=True))

    old, new = define(), define()
    gb.save(old(2), path)
    assert gb.load(path) == new(2)
    with pytest.raises(gb.GmdbookError, match="taken"):
        gb.register(Power, "Mine")


def test_what_could_not_be_loaded_whole_is_refused(path):
    class WithoutFields(Distance):
        def __init__(self, r):
            self.r = r

    for kind, message in [
        (WithoutFields, "dataclass"),
        (set, "cannot reach"),
        (Power(), "a class or a function"),
        (lambda x: x, "lambda"),
    ]:
        with pytest.raises(gb.GmdbookError, match=message):
            gb.register(kind)
    model = gb.NeighborsClassifier()
    model.itself_ = [model]
    with pytest.raises(gb.GmdbookError, match="part of itself"):
        gb.save(model, path)


def test_each_tag_has_a_class_of_its_own():
    assert [registry.tag_of(registry.tagged(tag)) for tag in registry.TAGS] == list(registry.TAGS)


def test_every_public_setting_has_a_tag():
    public = [getattr(package, name) for package in (gb, gb.detection) for name in package.__all__]
    settings = [kind for kind in public if isinstance(kind, type) and issubclass(kind, Value)]
    assert len(settings) > 10
    assert [kind for kind in settings if registry.tag_of(kind) is None] == []


def test_loading_imports_only_what_the_file_holds(path):
    gb.save(gb.Euclidean(), path)
    code = "import sys, gmdbook; gmdbook.load(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, path], text=True).split()
    assert "gmdbook.distances.euclidean" in loaded
    assert not {"gmdbook.invariant", "gmdbook.detection", "gmdbook.io"} & set(loaded)
