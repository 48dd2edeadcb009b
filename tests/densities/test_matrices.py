import _thread
import threading

import numpy as np
import pytest

from gmdbook.densities.mixtures import matrices


def test_whitening_by_halves(monkeypatch):
    monkeypatch.setattr(matrices, "QUICK_ENTRIES", 30)
    covariance = np.cov(np.random.default_rng(0).standard_normal((23, 60)))
    wanted = np.linalg.inv(np.linalg.cholesky(covariance))
    np.testing.assert_allclose(matrices.whitener(covariance), wanted, atol=1e-12)
    assert matrices.cholesky(-covariance) is None


def test_an_interrupt_does_not_wait_for_the_call():
    release, ended = threading.Event(), threading.Event()

    def long_call(_):
        _thread.interrupt_main()
        release.wait(10)
        ended.set()

    with pytest.raises(KeyboardInterrupt):
        matrices.interruptible(long_call, np.empty(matrices.QUICK_ENTRIES + 1))
    assert not ended.is_set()
    release.set()
