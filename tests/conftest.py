import os

import pytest


def pytest_runtest_setup(item):
    if item.get_closest_marker("corpus") and not os.environ.get("GMDBOOK_DATA"):
        pytest.skip("set GMDBOOK_DATA to a folder with the corpora")


@pytest.fixture(scope="session")
def digits():
    """1,500 + 200 digits of 16×16 from the embedded sample: X, y, X_test, y_test."""
    import gmdbook as gb

    X, y, X_test, y_test = gb.datasets.arrays("sample", size=16)
    arrays = X[:1500], y[:1500], X_test[:200], y_test[:200]
    for array in arrays:
        array.flags.writeable = False
    return arrays
