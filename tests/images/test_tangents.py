import naive
import numpy as np
import pytest

import gmdbook as gb
from gmdbook.images.tangents import NAMES


@pytest.mark.parametrize("derivative", naive.TEMPLATES)
@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (5, 1), (9, 14), (16, 16), (6, 37)])
def test_every_tangent_equals_its_equation(shape, derivative):
    images = np.random.default_rng(0).random((3, *shape))
    found = gb.tangent_vectors(images, NAMES, derivative, background=0.3)
    expected = [naive.tangent_vectors(image, NAMES, derivative, 0.3) for image in images]
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "family", "amount"),
    [("rotation", gb.Rotations(2), np.radians(2)), ("scaling", gb.Scalings(1.02), np.log(1.02))],
)
def test_a_tangent_is_the_derivative_of_its_transformation(name, family, amount):
    down, right = np.mgrid[-20:21, -24:25]
    image = np.exp(-((down - 4) ** 2 / 30 + (right + 5) ** 2 / 60))[None]
    _, more, less = family(image)
    tangent = gb.tangent_vectors(image, [name]).values[:, 0]
    slope = (less - more) / (2 * amount)
    assert np.linalg.norm(slope - tangent) < 0.05 * np.linalg.norm(tangent)
