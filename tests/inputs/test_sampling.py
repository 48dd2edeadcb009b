import numpy as np
import pytest

import gmdbook as gb
from gmdbook.inputs.sampling import stratified_sample
from gmdbook.inputs.training import check_training, validation_split


def test_a_sample_keeps_rare_classes_and_else_the_proportions():
    labels = np.repeat([0, 1, 2], [6000, 3000, 5])
    np.testing.assert_allclose(
        np.bincount(labels[stratified_sample(labels, 305)]), [200, 100, 5], 0.02
    )
    many = np.arange(4000) % 1000
    assert set(np.bincount(many[stratified_sample(many, 300, least=3)])) == {3}
    assert len(set(many[stratified_sample(many, 1000)])) == 1000


def test_an_equal_sample_lets_the_classes_take_turns():
    labels = np.repeat([0, 1, 2], [50, 20, 2])
    assert np.bincount(labels[stratified_sample(labels, 12, equal=True)]).tolist() == [5, 5, 2]
    assert labels[stratified_sample(labels, 2, equal=True)].tolist() == [0, 1, 2]


@pytest.mark.parametrize("seed", range(10))
def test_validation_holds_out_whole_groups_and_keeps_every_class(seed):
    rng = np.random.default_rng(seed)
    y, groups = rng.geometric(0.5, 80), rng.integers(0, 15, 80).astype(str)
    kept, held = validation_split(check_training(np.zeros((80, 1)), y, groups=groups))
    assert not set(groups[kept.positions]) & set(groups[held.positions])
    assert set(y[kept.positions]) == set(y)
    assert len(kept.labels) + len(held.labels) == 80


def test_twins_in_one_group_do_not_narrow_the_kernel():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 5)).repeat(2, axis=0), np.arange(120) // 2 % 2
    X += rng.normal(0, 0.01, X.shape)
    alone = gb.KernelDensityClassifier().fit(X, y).alpha_
    assert gb.KernelDensityClassifier().fit(X, y, groups=np.arange(120) // 2).alpha_ > 10 * alone


def test_virtual_copies_keep_their_parent_and_its_group():
    model = gb.VirtualData(gb.NeighborsClassifier())
    model.fit(np.ones((3, 4, 4)), [0, 1, 1], sample_weight=[1, 0, 1], groups=["b", "a", "a"])
    references = model.classifier_.references_
    assert references.positions.tolist() == [0, 2] * 9
    assert references.groups.tolist() == [0, 1] * 9


@pytest.mark.parametrize("groups", [[0, 1], ["a", None, "b"], [0, np.nan, 1], 3])
def test_bad_groups_are_refused(groups):
    with pytest.raises(gb.GmdbookError, match="groups"):
        check_training(np.eye(3), [0, 1, 1], groups=groups)


@pytest.mark.parametrize(
    "model",
    [
        gb.KernelDensityClassifier(),
        gb.VirtualData(gb.KernelDensityClassifier(), weights="learn"),
        gb.MixtureClassifier("auto", projection=gb.LDA()),
        gb.AssociativeMemoryClassifier(),
        gb.VariableWidthClassifier(),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.parametrize("layout", ["one", "two", "by class", "one large"])
def test_awkward_groups_still_give_a_good_model(digits, model, layout):
    X, y = (part[digits[1] < 2][:60] for part in digits[:2])
    n = np.arange(40)
    groups = {"one": 0 * n, "two": n // 20, "by class": y[:40], "one large": n > 0}[layout]
    assert model.fit(X[:40], y[:40], groups=groups).score(X[40:], y[40:]) >= 0.9


def test_no_priors_are_not_taken_for_uniform_ones():
    with pytest.raises(gb.GmdbookError, match="priors"):
        gb.NeighborsClassifier(priors=None).fit(np.eye(2), [0, 1])


@pytest.mark.parametrize(("size", "expected"), [(2, 1200), (100, 2000)])
def test_among_many_groups_one_image_stands_for_each(size, expected):
    groups = np.arange(2400) // size
    rows = check_training(np.zeros((2400, 1)), groups % 2, groups=groups).to_leave_out(2000)
    assert (len(rows), set(groups[rows])) == (expected, set(groups))
