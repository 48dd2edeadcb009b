import numpy as np

from gmdbook.densities.mixtures import matrices


def test_whitening_by_halves(monkeypatch):
    monkeypatch.setattr(matrices, "QUICK_ENTRIES", 30)
    covariance = np.cov(np.random.default_rng(0).standard_normal((23, 60)))
    wanted = np.linalg.inv(np.linalg.cholesky(covariance))
    np.testing.assert_allclose(matrices.whitener(covariance), wanted, atol=1e-12)
    assert matrices.cholesky(-covariance) is None
