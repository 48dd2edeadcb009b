import bz2
import gzip
import struct

import numpy as np
import pytest

import gmdbook as gb
from gmdbook.datasets.digit_files import read_idx, read_usps

VALUES = np.random.default_rng(0).integers(-4, 5, (3, 256)) / 4
DIGITS = [0, 9, 6]
TEXT = "".join(
    f"{digit:.4f} {' '.join(map(str, row))} \n" for digit, row in zip(DIGITS, VALUES, strict=True)
).encode()
LIBSVM = "".join(
    f"{digit + 1} {' '.join(f'{n}:{value}' for n, value in enumerate(row, 1) if value)}\n"
    for digit, row in zip(DIGITS, VALUES, strict=True)
).encode()
IDX = struct.pack(">4I", 0x803, 2, 3, 4) + bytes(range(24))


def damaged(content, count=150):
    rng = np.random.default_rng(0)
    for _ in range(count):
        start = rng.integers(len(content))
        patch = rng.choice([rng.bytes(rng.integers(3)), b"\n", b":", b"nan", b"9" * 30, b"-"])
        yield content[:start] + patch + content[start + rng.choice([0, 1, 9, 9999]) :]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("zip.test", TEXT.replace(b"\n", b"\r\n")),
        ("zip.test.gz", gzip.compress(TEXT)),
        ("usps.t.bz2", bz2.compress(LIBSVM)),
    ],
    ids=["text", "packed", "libsvm"],
)
def test_each_form_of_usps_gives_the_same_digits(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    images, digits = read_usps(tmp_path / name, 3)
    np.testing.assert_array_equal(images, (VALUES.reshape(3, 16, 16) + 1) / 2)
    assert digits.tolist() == DIGITS
    with pytest.raises(gb.GmdbookError, match="4 lines"):
        read_usps(tmp_path / name, 4)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("text", TEXT),
        ("libsvm", LIBSVM),
        ("a.gz", gzip.compress(TEXT)),
        ("a.bz2", bz2.compress(TEXT)),
    ],
    ids=["text", "libsvm", "gz", "bz2"],
)
def test_damaged_usps_files_are_refused_or_still_hold_digits(tmp_path, name, content):
    refusals = []
    for variant in damaged(content):
        (tmp_path / name).write_bytes(variant)
        try:
            images, digits = read_usps(tmp_path / name, 3)
        except gb.GmdbookError as error:
            refusals.append(str(error))
        else:
            assert images.shape == (3, 16, 16)
            assert 0 <= images.min() <= images.max() <= 1
            assert set(digits) <= set(range(10))
    assert len(refusals) > 100
    assert all(name in message for message in refusals)


def test_damaged_idx_files_are_refused_or_read_exactly(tmp_path):
    path, whole = tmp_path / "images.gz", gzip.compress(IDX, mtime=0)
    path.write_bytes(whole)
    assert read_idx(path, (2, 3, 4)).tolist() == np.arange(24).reshape(2, 3, 4).tolist()
    wrong_headers = [gzip.compress(header + IDX[16:]) for header in damaged(IDX[:16])]
    for variant in [*damaged(whole), *wrong_headers]:
        path.write_bytes(variant)
        try:
            assert read_idx(path, (2, 3, 4)).tobytes() == IDX[16:]
        except gb.GmdbookError as error:
            assert "images.gz" in str(error)


def test_a_file_that_unpacks_without_end_is_refused(tmp_path):
    (tmp_path / "endless.gz").write_bytes(gzip.compress(bytes(1 << 20)) * 5000)
    with pytest.raises(gb.GmdbookError, match="larger than"):
        read_idx(tmp_path / "endless.gz", (2, 3, 4))
