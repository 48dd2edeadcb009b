import numba
import numpy as np
import pytest
from llvmlite import ir

from gmdbook.compute import dots
from gmdbook.compute.dots import dots_1_by_8, dots_4_by_4
from gmdbook.compute.simd import store


@pytest.mark.parametrize(("lanes", "registers"), [(16, 32), (8, 16), (4, 32), (4, 16)])
def test_every_register_width_gives_the_dot_products(monkeypatch, lanes, registers):
    monkeypatch.setattr(dots, "REGISTER_LANES", lanes)
    monkeypatch.setattr(dots, "_REGISTER", ir.VectorType(ir.FloatType(), lanes))
    monkeypatch.setattr(dots, "_SUMS", registers // 2)

    @numba.njit
    def both(a, b, other, out):
        store(out, 0, dots_4_by_4((a, 0, 4, other, True), (b, 48, 3, other, False), 48, 0))
        store(out, 16, dots_1_by_8((a, 48, 1), (b, 0, 8), 48))

    a, b, other = np.random.default_rng(0).integers(-9, 9, (3, 8, 48)).astype(np.float32)
    out = np.empty(32, np.float32)
    both(a, b, other, out)
    square = np.vstack([other[0], a[1:4]]) @ b[[1, 2, 3, 3]].T
    np.testing.assert_array_equal(out, [*square.ravel(), *(b @ a[1]), *[0] * 8])
