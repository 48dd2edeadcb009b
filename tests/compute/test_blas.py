import scipy.linalg  # noqa: F401  (loads a BLAS)
from threadpoolctl import threadpool_info, threadpool_limits

from gmdbook.compute.blas import serial_blas


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_overlapping_callers_restore_the_threads_when_the_last_one_leaves():
    with threadpool_limits(2):
        before = blas_threads()
        first, second = serial_blas(), serial_blas()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert 1 in blas_threads()
        second.__exit__(None, None, None)
        assert blas_threads() == before
