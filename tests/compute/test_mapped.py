import re
import sys
from pathlib import Path

import numpy as np
import pytest

from gmdbook.compute.mapped import pieces
from gmdbook.compute.threads import blocks


@pytest.mark.parametrize("mode", ["r+", "c"])
def test_changes_to_a_mapped_array_survive(tmp_path, mode):
    np.save(tmp_path / "zeros.npy", np.zeros((100, 1000)))
    array = np.load(tmp_path / "zeros.npy", mode)
    array += 1
    assert [piece.sum() for _, piece in pieces(np.asarray(array), blocks(100, 50))] == [50_000] * 2
    assert array.min() == 1


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_pages_that_were_read_are_not_kept(tmp_path):
    def resident_kilobytes():
        return int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    np.save(tmp_path / "ones.npy", np.ones((64, 1 << 20), np.uint8))
    array, before = np.load(tmp_path / "ones.npy", "r"), resident_kilobytes()
    assert all(piece.all() for _, piece in pieces(np.asarray(array)[::-1], blocks(64, 4)))
    assert resident_kilobytes() - before < 16_000
