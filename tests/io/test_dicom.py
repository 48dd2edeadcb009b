import imagecodecs
import numpy as np
import pytest

import gmdbook as gb

pydicom = pytest.importorskip("pydicom")

COUNTS = np.linspace(0, 4095, 16 * 20).round().astype(np.uint16).reshape(16, 20)
RESCALE = {"RescaleSlope": 1, "RescaleIntercept": -1024}
WINDOW = {"WindowCenter": 40.5, "WindowWidth": 401}


def item(**tags):
    dataset = pydicom.Dataset()
    dataset.update(tags)
    return dataset


def scan(values=COUNTS, photometric="MONOCHROME2", bits=12, **tags):
    dataset = item(SOPClassUID=pydicom.uid.SecondaryCaptureImageStorage)
    dataset.set_pixel_data(values, photometric, bits)
    dataset.update(tags)
    return dataset


@pytest.fixture
def read(tmp_path):
    def read(dataset):
        dataset.save_as(tmp_path / "scan.dcm", enforce_file_format=True)
        return gb.read_image(tmp_path / "scan.dcm")

    return read


def test_a_scan_without_a_window_keeps_its_units(read):
    np.testing.assert_array_equal(read(scan(COUNTS // 4, **RESCALE)), COUNTS // 4 - 1024.0)
    empty = scan(COUNTS // 4, RescaleSlope=None, RescaleIntercept=None, WindowWidth=None)
    np.testing.assert_allclose(read(empty), COUNTS // 4 / 4095, atol=1e-6)


@pytest.mark.parametrize("place", ["Shared", "PerFrame", None])
def test_the_window_is_found_wherever_the_file_keeps_it(read, place):
    groups = item(
        PixelValueTransformationSequence=[item(**RESCALE)], FrameVOILUTSequence=[item(**WINDOW)]
    )
    tags = {f"{place}FunctionalGroupsSequence": [groups]} if place else RESCALE | WINDOW
    expected = np.clip((COUNTS - 1024.0 + 160) / 400, 0, 1)
    np.testing.assert_allclose(read(scan(VOILUTFunction="", **tags)), expected, atol=1e-6)


@pytest.mark.parametrize(("kind", "value"), [("SS", -2000), ("US", 63536)])
def test_padding_is_as_dark_as_air(read, kind, value):
    units = np.where(COUNTS < 400, -2000, COUNTS - 1400.0).astype(np.int16)
    dataset = scan(units, bits=16)
    dataset.add_new("PixelPaddingValue", kind, value)
    np.testing.assert_array_equal(read(dataset), np.maximum(units, units[units > -2000].min()))


@pytest.mark.parametrize(("bits", "as_bytes"), [(8, False), (8, True), (16, True)])
def test_lookup_tables(read, bits, as_bytes):
    entries = np.linspace(2**bits - 1, 0, 4096).round().astype(f"<u{bits // 8}")
    table = item()
    table.add_new("LUTDescriptor", "US", [4096, 0, bits])
    table.add_new("LUTData", *(("OW", entries.tobytes()) if as_bytes else ("US", entries.tolist())))
    np.testing.assert_allclose(read(scan(VOILUTSequence=[table])), 1 - COUNTS / 4095, atol=0.003)


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        ("JPEGLosslessSV1", lambda v: imagecodecs.jpeg8_encode(v, lossless=True, bitspersample=12)),
        ("JPEGLSLossless", imagecodecs.jpegls_encode),
        ("JPEG2000Lossless", lambda v: imagecodecs.jpeg2k_encode(v, codecformat="j2k")),
    ],
)
@pytest.mark.parametrize("signed", [False, True])
def test_compressed_scans_need_no_further_package(read, syntax, encode, signed):
    values = (COUNTS - 2048.0).astype(np.int16) if signed else COUNTS
    dataset = scan(values)
    dataset.file_meta.TransferSyntaxUID = getattr(pydicom.uid, syntax)
    dataset.PixelData = pydicom.encaps.encapsulate([encode(values.view(np.uint16) % 4096)])
    dataset["PixelData"].VR = "OB"
    np.testing.assert_allclose(read(dataset), values if signed else values / 4095, atol=1e-6)


def test_real_pixels_go_through_their_window(read):
    dataset = scan(WindowCenter=0.5, WindowWidth=0.5)
    del dataset.PixelData, dataset.BitsStored, dataset.HighBit, dataset.PixelRepresentation
    dataset.FloatPixelData, dataset.BitsAllocated = (COUNTS / 4095).astype("f4").tobytes(), 32
    np.testing.assert_allclose(read(dataset), np.clip(2 * COUNTS / 4095 - 0.5, 0, 1), atol=1e-6)


def test_reports_are_no_images_but_a_cut_scan_is_one(tmp_path):
    scan().save_as(tmp_path / "IM1", enforce_file_format=True)
    report = scan(SOPClassUID=pydicom.uid.BasicTextSRStorage)
    del report.PixelData, report.Rows, report.Columns
    for name in ("SR1", "report.dcm"):
        report.save_as(tmp_path / name, enforce_file_format=True)
    assert gb.read_folder(tmp_path).file.values.tolist() == ["IM1"]
    (tmp_path / "cut.dcm").write_bytes((tmp_path / "IM1").read_bytes()[:300])
    with pytest.raises(gb.GmdbookError, match=r"cut\.dcm"):
        gb.read_folder(tmp_path)
