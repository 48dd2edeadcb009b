import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import gmdbook as gb


@pytest.mark.parametrize(
    "model",
    [
        gb.KernelDensityClassifier(),
        gb.VirtualData(gb.NeighborsClassifier()),
        gb.VirtualData(gb.MixtureClassifier(4), test=None, pad=True),
        gb.MixtureClassifier(1),
        gb.MixtureClassifier(32, n_split=1, projection=gb.LDA(shrinkage=1)),
        gb.Combination([GaussianNB(), gb.NeighborsClassifier()]),
        gb.VariableWidthClassifier(),
        make_pipeline(gb.features.Smoothing(), gb.NeighborsClassifier()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_papers_classifiers_call_strangers_unfamiliar(digits, model):
    X, y, new = digits[0][:200], digits[1][:200], digits[2][:100]
    found = gb.classify_images(model.fit(X, y), np.concatenate([new, 1 - new[:10]]))
    assert (found.status[:100] == "unfamiliar").sum() <= 3
    assert (found.status[100:] == "unfamiliar").all()
    np.testing.assert_array_equal(found.label[:100], model.predict(new))


def test_a_wrapper_asks_the_invariant_classifier_inside(digits):
    X, y, new = digits[0][:60], digits[1][:60], digits[2][:5]
    noise = np.random.default_rng(0).random(new.shape)
    images, model = np.concatenate([new, noise]), gb.Combination([gb.InvariantClassifier()])
    unfamiliar = gb.classify_images(model.fit(X, y), images).status == "unfamiliar"
    assert unfamiliar[5:].all()
    np.testing.assert_array_equal(unfamiliar, model.classifiers_[0].rejects(images))


def test_mixtures_are_ok_or_unsure_by_their_confidence(digits):
    model = gb.MixtureClassifier(1).fit(digits[0][:200], digits[1][:200])
    found = gb.classify_images(model, digits[2][:200], min_confidence=0.999)
    assert set(found.status.values) == {"ok", "unsure"}
    np.testing.assert_array_equal(found.status == "ok", found.confidence >= 0.999)
    with pytest.raises(gb.GmdbookError, match="not both"):
        gb.classify_images(model, digits[2][:1], target_error=2, min_confidence=0.5)
