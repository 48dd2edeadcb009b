import numpy as np
import pytest

import gmdbook as gb
from gmdbook.evaluation import distance_against_shift


def test_the_curves_are_mean_distances_of_images_shifted_over_the_background():
    X = np.ones((3, 3, 6))
    X[0, 1, 1] = X[1, 1, 2] = 0
    X[2, 1, 3] = -1
    curves = distance_against_shift(X, list("aab"), gb.Euclidean(), [0, 1])
    np.testing.assert_allclose(curves.sel(to="itself"), [0, (2 + 2 + 8) / 3], atol=1e-5)
    np.testing.assert_allclose(curves.sel(to="another class"), [5, (5 + 1 + 5) / 3], atol=1e-5)
    with pytest.raises(gb.GmdbookError, match="two or more classes"):
        distance_against_shift(X, list("aaa"), gb.Euclidean())
