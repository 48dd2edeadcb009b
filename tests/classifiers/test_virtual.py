import naive
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline

import gmdbook as gb

STEPS = [(0, 0)] + [(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1) if down or right]


def nine(images, margin=0):
    padded = np.pad(images, ((0, 0), (margin, margin), (margin, margin)))
    return np.array([[naive.shifted(image, *step) for image in padded] for step in STEPS])


@pytest.mark.parametrize("pad", [False, True])
@pytest.mark.parametrize("weights", [None, [4, 0, 1, 0, 2, 1, 0, 1, 0]])
def test_equals_the_sum_rule_over_explicit_copies(digits, pad, weights):
    X, y, X_test = digits[0][:60], digits[1][:60], digits[2][:8]
    kernels = gb.KernelDensityClassifier(gb.Tangent(), alpha=8)
    explicit = clone(kernels).fit(np.concatenate(nine(X, int(pad))), np.tile(y, 9))
    each = [explicit.predict_proba(copy) for copy in nine(X_test, int(pad))]
    model = gb.VirtualData(kernels, weights=weights, pad=pad).fit(X, y)
    np.testing.assert_allclose(model.copy_posteriors(X_test), each, atol=1e-4)
    expected = np.average(each, axis=0, weights=weights)
    np.testing.assert_allclose(model.predict_proba(X_test), expected, atol=1e-4)


@pytest.mark.parametrize(
    "classifier",
    [
        LogisticRegression(tol=1e-2),
        RidgeClassifier(),
        make_pipeline(gb.features.GradientOrientations(), RidgeClassifier()),
    ],
)
def test_wraps_any_scikit_learn_classifier(digits, classifier):
    X, y, X_test, y_test = digits
    families = [gb.Shifts(1), gb.Rotations(), gb.Scalings(), gb.Thickness()]
    model = gb.VirtualData(classifier, train=families).fit(X[:200], y[:200].astype(str))
    assert model.score(X_test, y_test.astype(str)) > 0.7


def test_leave_one_out_hides_an_images_copies(digits):
    X, y = digits[0][:40], digits[1][:40]
    model = gb.VirtualData(gb.NeighborsClassifier(gb.Tangent()))
    left_out = model.fit(X, y).log_posteriors(X.reshape(40, -1).copy(), np.arange(40))
    for n in range(5):
        refitted = clone(model).fit(np.delete(X, n, axis=0), np.delete(y, n))
        np.testing.assert_allclose(np.exp(left_out[n]), refitted.predict_proba(X[[n]])[0])


def test_alpha_is_not_chosen_on_an_images_own_copies(digits):
    # Labels that mean nothing can only be predicted from a copy, and that would narrow the kernels.
    X, y = digits[0][:150], np.random.default_rng(0).integers(0, 2, 150)
    model = gb.VirtualData(gb.KernelDensityClassifier(), gb.Rotations(1), None).fit(X, y)
    assert model.predict_proba(digits[2]).max(axis=1).mean() < 0.7


def test_learned_weights_favour_the_unchanged_image_for_a_rigid_classifier(digits):
    model = gb.VirtualData(gb.KernelDensityClassifier(), None, gb.Shifts(2), weights="learn")
    weights = model.fit(digits[0][:600], digits[1][:600]).weights_
    assert weights.argmax() == 0
    assert weights.sum() == pytest.approx(1)


def test_flat_input_takes_its_shape_from_the_wrapped_classifier(digits):
    X, y, X_test = digits[0][:50], digits[1][:50], digits[2][:9]
    flat = gb.VirtualData(gb.NeighborsClassifier(image_shape=(16, 16))).fit(X.reshape(50, -1), y)
    shaped = gb.VirtualData(gb.NeighborsClassifier()).fit(X, y)
    np.testing.assert_array_equal(flat.predict(X_test.reshape(9, -1)), shaped.predict(X_test))


def test_an_explanation_shows_each_training_image_once(digits):
    model = gb.VirtualData(gb.NeighborsClassifier(), pad=True).fit(digits[0][:50], digits[1][:50])
    shown = model.explain(digits[2][0], n_references=3)
    assert len(np.unique(shown.origin)) == 30
    np.testing.assert_allclose(shown.posterior, model.predict_proba(digits[2][:1])[0])


@pytest.mark.parametrize("rule", ["sum", "product", "vote"])
def test_combination_rules_equal_their_equations(digits, rule):
    X, y, X_test = digits[0][:100], digits[1][:100], digits[2]
    members = [gb.KernelDensityClassifier(d, 30) for d in (gb.Tangent(), gb.Euclidean(0.1))]
    members.append(gb.KernelDensityClassifier(alpha=30))
    each = np.array([clone(member).fit(X, y).predict_proba(X_test) for member in members])
    votes = np.eye(10)[each.argmax(axis=2)]
    scores = {"sum": each.sum(axis=0), "product": each.prod(axis=0), "vote": votes.sum(axis=0)}[
        rule
    ]
    found = gb.Combination(members, rule).fit(X, y).predict_proba(X_test)
    np.testing.assert_allclose(found, scores / scores.sum(axis=1, keepdims=True), atol=1e-6)


def test_a_product_of_sure_members_that_disagree_still_decides():
    X, y = [[0], [3], [4]], [0, 1, 1]
    members = [RidgeClassifier(alpha=1e6), gb.NeighborsClassifier()]
    assert gb.Combination(members, "product").fit(X, y).predict([[0]]) == [1]
    assert gb.Combination(members[::-1], "product").fit(X, y).predict([[0]]) == [0]


@pytest.mark.parametrize(
    ("name", "value"),
    [("train", 9), ("test", "shifts"), ("rule", "max"), ("weights", [1, 2]), ("temperature", 0)],
)
def test_bad_settings_are_named(name, value):
    with pytest.raises(gb.GmdbookError, match=name):
        gb.VirtualData(gb.NeighborsClassifier(), **{name: value}).fit(np.ones((2, 3, 3)), [0, 1])


@pytest.mark.corpus
def test_the_best_single_system_on_usps():
    X, y, X_test, y_test = gb.datasets.arrays("usps")
    kernels = gb.KernelDensityClassifier(gb.Tangent("both"), candidates=200)
    assert gb.VirtualData(kernels).fit(X, y).score(X_test, y_test) >= 0.975


def test_the_sum_over_test_copies_gets_narrower_kernels(digits):
    kernels = gb.KernelDensityClassifier(gb.Tangent(), candidates=50)
    single, summed = (
        gb.VirtualData(kernels, test=test).fit(*digits[:2]).classifier_.alpha_
        for test in (None, gb.Shifts(2))
    )
    assert summed < single


@pytest.mark.parametrize("temperature", [1, 4])
def test_the_likelihood_rule_sums_joint_densities(digits, temperature):
    X, y, X_test = digits[0][:60], digits[1][:60], digits[2][:8]
    weights = np.array([4, 0, 1, 0, 2, 1, 0, 1, 0]) / 9
    mixture = gb.MixtureClassifier(2, alpha=20)
    plain = clone(mixture).fit(X, y)
    joint = [plain.predict_log_proba(c) + plain.score_samples(c)[:, None] for c in nine(X_test)]
    expected = np.average(np.exp(np.divide(joint, temperature)), axis=0, weights=weights)
    options = {"rule": "likelihood", "weights": weights, "temperature": temperature}
    model = gb.VirtualData(mixture, None, **options).fit(X, y)
    expected /= expected.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(model.predict_proba(X_test), expected, atol=1e-4)
    np.testing.assert_allclose(model.copy_posteriors(X_test).sum("label"), 1)


@pytest.mark.parametrize("weights", [None, "learn"])
def test_the_likelihood_rule_trusts_the_copy_that_fits(digits, weights):
    X, y, X_test, y_test = digits
    moved = nine(X_test)[1]
    models = (
        gb.VirtualData(gb.KernelDensityClassifier(), None, rule=rule, weights=weights)
        for rule in ("sum", "likelihood")
    )
    by_sum, by_likelihood = (model.fit(X[:500], y[:500]).score(moved, y_test) for model in models)
    assert by_likelihood > by_sum + 0.05


def test_the_likelihood_rule_needs_densities(digits):
    with pytest.raises(gb.GmdbookError, match=r"likelihood.*NeighborsClassifier"):
        gb.VirtualData(gb.NeighborsClassifier(), rule="likelihood").fit(*digits[:2])


def test_other_settings_answer_as_a_new_fit_and_leave_the_model_alone(digits):
    X, y, X_test = digits[0][:100], digits[1][:100], digits[2][:10]
    model = gb.VirtualData(gb.MixtureClassifier(2)).fit(X, y)
    before = model.predict_proba(X_test)
    settings = {"test": gb.Scalings(), "weights": [2, 1, 1], "temperature": 3}
    changed = model.with_settings(**settings, classifier__n_densities=1)
    fresh = gb.VirtualData(gb.MixtureClassifier(1), **settings).fit(X, y)
    np.testing.assert_allclose(
        changed.predict_proba(X_test), fresh.predict_proba(X_test), atol=1e-4
    )
    np.testing.assert_array_equal(model.predict_proba(X_test), before)
    with pytest.raises(gb.GmdbookError, match="train needs a new fit"):
        model.with_settings(train=None)
