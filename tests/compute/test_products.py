import numba
import numpy as np
import pytest

from gmdbook.compute import simd
from gmdbook.compute.products import pack, product


@pytest.mark.parametrize(("n", "m", "d"), [(1, 1, 1), (7, 65, 39), (200, 64, 513), (13, 130, 1100)])
def test_product_equals_matmul(n, m, d):
    rng = np.random.default_rng(d)
    rows, columns = rng.normal(size=(n, d)), rng.normal(size=(m, d))
    found = product(rows, pack(columns))
    np.testing.assert_allclose(found[:, :m], rows @ columns.T, atol=2e-4)
    assert not found[:, m:].any()


def test_vector_exponential_is_accurate_and_gives_no_denormals():
    @numba.njit
    def exponentials(values):
        for at in range(0, len(values), simd.LANES):
            simd.store(values, at, simd.exp(simd.load(values, at)))

    exponents = np.linspace(-120, 80, 1600, dtype=np.float32)
    exponents[0] = -np.inf
    values = exponents.copy()
    exponentials(values)
    kept = exponents >= -80
    np.testing.assert_allclose(values[kept], np.exp(exponents[kept].astype(float)), rtol=1e-6)
    assert not values[~kept].any()
