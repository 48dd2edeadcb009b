"""A library that was built with -ffast-math has the processor flush subnormal numbers to zero."""

import contextlib
import ctypes
import platform
import sys

import numpy as np
import pytest
from saved.make import answer, fitted_models

pytestmark = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="sets x86's MXCSR by libm"
)


@contextlib.contextmanager
def subnormals_flushed():
    libm, usual = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
    libm.fegetenv(usual)
    flushing = type(usual)(*usual[:7], usual[7] | 0x8040)
    libm.fesetenv(flushing)
    try:
        assert np.spacing(np.float32(0)) == 0
        yield
    finally:
        libm.fesetenv(usual)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_every_estimator_learns_and_answers_alike(monkeypatch, fitted):
    # The setting is each thread's own, and helper threads would inherit it for good.
    monkeypatch.setenv("GMDBOOK_THREADS", "1")
    with subnormals_flushed():
        found = {name: answer(model, images) for name, model, images in fitted_models()}
    for name, (model, images) in fitted.items():
        expected = answer(model, images)
        tolerance = 1e-3 * np.abs(expected).max()
        np.testing.assert_allclose(found[name], expected, 1e-3, tolerance, err_msg=name)
