import numpy as np
import pytest

from gmdbook.compute import cholesky, threads


@pytest.mark.parametrize("quick", [30, 1000], ids=["on another thread", "on this one"])
def test_the_inverse_factor_in_both_precisions(monkeypatch, quick):
    monkeypatch.setattr(threads, "QUICK_ENTRIES", quick)
    covariance = np.cov(np.random.default_rng(0).standard_normal((23, 60)))
    wanted = np.linalg.inv(np.linalg.cholesky(covariance))
    np.testing.assert_allclose(cholesky.whitener(covariance), wanted, atol=1e-12)
    np.testing.assert_allclose(cholesky.inverse_factor(covariance), wanted, atol=1e-5)
    assert cholesky.cholesky(-covariance) is None
