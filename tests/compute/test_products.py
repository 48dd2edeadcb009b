import numba
import numpy as np
import pytest

from gmdbook.compute import simd
from gmdbook.compute.products import add_outer_products, pack, product


@pytest.mark.parametrize(
    ("n", "m", "d"), [(1, 1, 1), (7, 65, 39), (200, 64, 513), (13, 130, 1100), (8, 48, 16)]
)
def test_product_equals_matmul(n, m, d):
    rng = np.random.default_rng(d)
    rows, columns = rng.normal(size=(n, d)), rng.normal(size=(m, d))
    found = product(rows, pack(columns))
    np.testing.assert_allclose(found[:, :m], rows @ columns.T, atol=2e-4)
    assert not found[:, m:].any()


def test_stacks_are_packed_level_by_level_in_steps(monkeypatch):
    monkeypatch.setattr("gmdbook.compute.products._PACKED_AT_ONCE", 32)
    stacks = np.random.default_rng(0).random((19, 3, 80), np.float32)
    expected = np.pad(stacks[:, :, :70], ((0, 13), (0, 0), (0, 0))).reshape(2, 16, 3, 70)
    np.testing.assert_array_equal(pack(stacks, 70), np.moveaxis(expected, 1, 3).reshape(6, 70, 16))


@pytest.mark.parametrize(("n", "d"), [(1, 1), (33, 64), (200, 150)])
def test_outer_products_add_to_the_lower_triangle(n, d):
    rows, total = np.random.default_rng(d).standard_normal((n, d), np.float32), np.ones((d, d))
    add_outer_products(rows, total)
    np.testing.assert_allclose(np.tril(total), np.tril(1 + rows.T @ rows), atol=2e-4)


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
