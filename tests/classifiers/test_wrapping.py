import tracemalloc

import numpy as np
import pytest
from PIL import Image
from sklearn.linear_model import Ridge
from sklearn.pipeline import Pipeline

import gmdbook as gb


@pytest.mark.parametrize("wrong", [gb.NeighborsClassifier, gb.SVDD(), Ridge()])
def test_what_is_no_classifier_is_refused(digits, wrong):
    X, y = digits[0][:20], digits[1][:20]
    with pytest.raises(gb.GmdbookError, match="classifier"):
        gb.VirtualData(wrong).fit(X, y)
    with pytest.raises(gb.GmdbookError, match="classifier"):
        gb.evaluation.k_fold(wrong, X, y)


def test_a_pipeline_may_skip_a_step(digits, tmp_path):
    X, y = digits[0][:30], digits[1][:30]
    last = gb.NeighborsClassifier(gb.Tangent())
    steps = Pipeline([("features", "passthrough"), ("last", last)])
    assert gb.evaluation.leave_one_out(steps, X, y).identical(
        gb.evaluation.leave_one_out(last, X, y)
    )
    Image.fromarray(np.uint8(255 * X[3])).save(tmp_path / "digit.png")
    assert next(gb.classify_files(steps.fit(X, y), tmp_path)).label == y[3]


@pytest.mark.parametrize("wrap", [gb.VirtualData, lambda member: gb.Combination([member])])
def test_a_member_explains_an_image_and_not_a_row(digits, wrap):
    X, y = digits[0][:20], digits[1][:20]
    shown = wrap(gb.VariableWidthClassifier()).fit(X, y).explain(X[0])
    np.testing.assert_array_equal(shown.reference.sel(label=y[0], rank=0), X[0])


def test_the_copies_posteriors_of_many_classes_are_not_all_held(monkeypatch):
    monkeypatch.setattr("gmdbook.classifiers.virtual.EXPANDED_CHUNK_BYTES", 1 << 20)
    X = np.random.default_rng(0).random((400, 4, 4))
    model = gb.VirtualData(gb.NeighborsClassifier(), None, gb.Shifts(2)).fit(X, np.arange(400))
    model.predict(X[:1])
    tracemalloc.start()
    posteriors = model.predict_proba(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 25 * posteriors.nbytes / 3
    np.testing.assert_allclose(posteriors, model.copy_posteriors(X).mean("copy"), atol=1e-9)
