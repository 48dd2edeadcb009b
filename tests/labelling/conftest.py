import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def truth(digits, tmp_path):
    """Sixty digits of three classes, loose in the folder ``scans``, and the class of each file."""
    (tmp_path / "scans").mkdir()
    names = {0: "zero", 1: "one", 4: "four"}
    chosen = np.flatnonzero(np.isin(digits[1], list(names)))[:60]
    for n, position in enumerate(chosen):
        image = Image.fromarray((255 * digits[0][position]).astype("u1"))
        image.save(tmp_path / f"scans/{n:02}.png")
    return {f"{n:02}.png": names[digits[1][position]] for n, position in enumerate(chosen)}
