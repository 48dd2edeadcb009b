"""The base of the estimators."""

import inspect

import pytest

import gmdbook as gb


def test_annotated_attributes_become_parameters():
    model = gb.NeighborsClassifier(gb.Tangent(), 3, priors="uniform")
    assert vars(model) == model.get_params(deep=False)
    assert (model.distance, model.n_neighbors, model.priors) == (gb.Tangent(), 3, "uniform")
    priors = inspect.signature(gb.NeighborsClassifier).parameters["priors"]
    assert (priors.kind, priors.default) == (priors.KEYWORD_ONLY, "frequency")


def test_dask_tells_two_fits_of_the_same_parameters_apart():
    tokenize = pytest.importorskip("dask.base").tokenize
    one, other = (gb.NeighborsClassifier().fit([[0], [1]], y) for y in ([0, 1], [1, 0]))
    assert tokenize(one) != tokenize(other)
