import os

import pytest


def pytest_runtest_setup(item):
    if item.get_closest_marker("corpus") and not os.environ.get("GMDBOOK_DATA"):
        pytest.skip("set GMDBOOK_DATA to a folder with the corpora")
