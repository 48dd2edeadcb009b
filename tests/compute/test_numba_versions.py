"""`compute/` reaches into numba's private parts, which differ from one release to the next."""

import os
import subprocess
import sys

import pytest

PROGRAM = """import numba, numpy as np, gmdbook as gb
from gmdbook.compute.products import _interleave
X = np.random.default_rng(0).random((20, 8, 8))
labels = gb.NeighborsClassifier(gb.Tangent()).fit(X, range(20)).predict(X + 0.01)
assert labels.tolist() == list(range(20))
print(numba.__version__[:4], bool(_interleave.stats.cache_hits))
"""


@pytest.mark.install
@pytest.mark.skipif(sys.version_info >= (3, 14), reason="old numbas have no wheels for it")
@pytest.mark.parametrize("version", ["0.61", "0.65"])
def test_loops_compile_and_come_from_the_cache_with_an_older_numba(version, tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-compile", "--target", tmp_path]
    subprocess.run([*pip, f"numba=={version}.*"], check=True)
    settings = os.environ | {
        "PYTHONPATH": str(tmp_path),
        "NUMBA_CACHE_DIR": str(tmp_path / "cache"),
    }
    for cached in (False, True):
        printed = subprocess.check_output([sys.executable, "-c", PROGRAM], env=settings, text=True)
        assert printed.split() == [version, str(cached)]
