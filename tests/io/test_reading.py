import struct
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

import gmdbook as gb
from gmdbook.io.reading import read_header

GREY = np.linspace(0, 255, 16 * 24).round().astype(np.uint8).reshape(16, 24)
DEEP = GREY.astype(np.uint16) * 257
PICTURE = Image.fromarray(GREY)


def assert_shows(path, expected=GREY / 255, atol=1e-6):
    image = gb.read_image(path)
    assert image.dtype == np.float32
    assert image.shape[:2] == read_header(path)[:2]
    assert image.shape == np.shape(expected)
    np.testing.assert_allclose(image, expected, atol=atol)


@pytest.mark.parametrize(
    ("name", "picture"),
    [
        *((f"grey.{ending}", PICTURE) for ending in ("png", "TIF", "pgm", "bmp", "gif", "jp2")),
        *((f"{mode}.png", PICTURE.convert(mode)) for mode in ("RGB", "RGBA", "LA", "P")),
        *((f"deep.{ending}", Image.fromarray(DEEP)) for ending in ("png", "tif", "pgm")),
        ("big-endian.tif", Image.fromarray(DEEP.astype(">u2"))),
        ("cmyk.tif", PICTURE.convert("CMYK")),
        ("real.tif", Image.fromarray(GREY / np.float32(255))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_format_and_depth_gives_the_same_grey(tmp_path, name, picture):
    picture.save(tmp_path / name)
    assert_shows(tmp_path / name)


def test_palettes_are_looked_up_and_grey_is_luma(tmp_path):
    picture = Image.fromarray(np.array([[2, 1, 0]], np.uint8))
    picture.putpalette([0, 0, 255, 0, 255, 0, 255, 0, 0])
    picture.save(tmp_path / "palette.png")
    assert_shows(tmp_path / "palette.png", np.eye(3)[None])
    luma = gb.read_image(tmp_path / "palette.png", grey=True)
    np.testing.assert_allclose(luma, [[0.299, 0.587, 0.114]], atol=0.003)


@pytest.mark.parametrize("ending", ["png", "tif", "pbm", "bmp"])
def test_one_bit_images(tmp_path, ending):
    Image.fromarray(GREY > 99).save(tmp_path / f"bits.{ending}")
    assert_shows(tmp_path / f"bits.{ending}", GREY > 99)


def test_a_pgm_has_its_own_white(tmp_path):
    (tmp_path / "twelve.pgm").write_bytes(b"P2\n# 12 bits\n3 1\n4095\n0 1365 4095\n")
    assert_shows(tmp_path / "twelve.pgm", [[0, 1 / 3, 1]], atol=1e-4)


def test_a_deep_tiff_whose_zero_is_white(tmp_path):
    Image.fromarray(DEEP).save(tmp_path / "negative.tif", tiffinfo={262: 0})
    assert_shows(tmp_path / "negative.tif", 1 - GREY / 255)


@pytest.mark.parametrize(("ink", "expected"), [(0, 1 - GREY / 255), (255, GREY / 255)])
def test_ink_on_a_transparent_sheet_stays_visible(tmp_path, ink, expected):
    Image.merge("LA", [Image.new("L", PICTURE.size, ink), PICTURE]).save(tmp_path / "ink.png")
    assert_shows(tmp_path / "ink.png", expected)


@pytest.mark.parametrize("picture", [PICTURE, PICTURE.convert("P"), Image.fromarray(DEEP)])
def test_a_transparent_colour_shows_white(tmp_path, picture):
    picture.save(tmp_path / "keyed.png", transparency=0)
    assert_shows(tmp_path / "keyed.png", np.where(GREY == 0, 1, GREY / 255))


@pytest.mark.parametrize("ending", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(tmp_path, ending, orientation):
    picture = PICTURE.copy()
    picture.getexif()[0x0112] = orientation
    options = {} if ending == "tif" else {"quality": 98}
    picture.save(tmp_path / f"turned.{ending}", exif=picture.getexif(), **options)
    expected = np.asarray(ImageOps.exif_transpose(picture)) / 255
    assert_shows(tmp_path / f"turned.{ending}", expected, atol=0.03)


def test_a_large_jpeg_read_small_is_the_resized_whole(tmp_path):
    PICTURE.resize((1203, 805)).convert("RGB").save(tmp_path / "photo.jpg")
    whole = gb.read_image(tmp_path / "photo.jpg")
    expected = Image.fromarray(whole).resize((12, 8), Image.Resampling.BILINEAR)
    np.testing.assert_allclose(
        gb.read_image(tmp_path / "photo.jpg", (8, None)), expected, atol=0.01
    )


def write_dicom(path, values, photometric="MONOCHROME2", bits=12, **elements):
    pydicom = pytest.importorskip("pydicom")
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    dataset.set_pixel_data(values, photometric, bits)
    dataset.update(elements)
    dataset.save_as(path, enforce_file_format=True)
    return path


def test_dicom_is_shown_with_its_polarity(tmp_path):
    values = GREY.astype(np.uint16) * 16
    assert_shows(write_dicom(tmp_path / "IM0001", values), values / 4095)
    assert_shows(write_dicom(tmp_path / "a.dcm", values, "MONOCHROME1"), 1 - values / 4095)
    assert_shows(write_dicom(tmp_path / "rgb.dcm", np.dstack([GREY] * 3), "RGB", 8))
    assert_shows(
        write_dicom(tmp_path / "frames.dcm", np.stack([values, values[::-1]])), values / 4095
    )


def test_dicom_is_shown_through_its_window(tmp_path):
    scale = {"RescaleSlope": 2, "RescaleIntercept": -100}
    window = {"WindowCenter": [50.5, 9], "WindowWidth": [101, 9]}
    path = write_dicom(tmp_path / "ct.dcm", GREY.astype(np.int16), **scale, **window)
    assert_shows(path, np.clip((2.0 * GREY - 100) / 100, 0, 1))


def test_dicom_without_the_extra_says_how_to_get_it(tmp_path, monkeypatch):
    (tmp_path / "a.dcm").write_bytes(bytes(128) + b"DICM")
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(gb.GmdbookError, match=r"a\.dcm.*gmdbook\[dicom\]"):
        gb.read_image(tmp_path / "a.dcm")


@pytest.mark.parametrize("ending", ["png", "jpg", "tif", "pgm", "bmp", "dcm"])
@pytest.mark.parametrize("kept", [0, 0.1, 0.8])
@pytest.mark.filterwarnings("ignore")
def test_a_truncated_file_is_named(tmp_path, ending, kept):
    path = tmp_path / f"cut.{ending}"
    write_dicom(path, DEEP, bits=16) if ending == "dcm" else PICTURE.save(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(gb.GmdbookError, match=f"cut.{ending}"):
        gb.read_image(path)


def test_damage_to_a_png_never_becomes_pixels(tmp_path):
    path = tmp_path / "damaged.png"
    PICTURE.save(path, compress_level=0)
    whole = path.read_bytes()
    for position in range(0, len(whole) - 12, 5):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 4]) + whole[position + 1 :])
        with pytest.raises(gb.GmdbookError, match=r"damaged\.png"):
            gb.read_image(path)


@pytest.mark.parametrize("side", [13_000, 100_000])
@pytest.mark.filterwarnings("ignore")
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    PICTURE.save(tmp_path / "huge.png")
    whole = (tmp_path / "huge.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + whole[24:29]
    checksum = struct.pack(">I", zlib.crc32(header))
    (tmp_path / "huge.png").write_bytes(whole[:12] + header + checksum + whole[33:])
    with pytest.raises(gb.GmdbookError, match=r"huge\.png.*limit"):
        gb.read_image(tmp_path / "huge.png")


def test_other_faults_say_what_they_are(tmp_path):
    Image.fromarray(np.full((2, 2), np.nan, np.float32)).save(tmp_path / "nan.tif")
    for name, message in [("nan.tif", "NaN"), ("absent.png", "no such file"), ("", "folder")]:
        with pytest.raises(gb.GmdbookError, match=message):
            gb.read_image(tmp_path / name)


DIM = 100 + GREY.astype(np.uint16) // 2


def with_channels(*planes):
    return np.stack(planes, axis=2)


@pytest.mark.parametrize(
    "options", [{}, {"compression": "lzw"}, {"byteorder": ">"}, {"planarconfig": "separate"}]
)
def test_a_dim_colour_tiff_keeps_its_sixteen_bits(tmp_path, options):
    colour = with_channels(DIM, 2 * DIM, 3 * DIM)
    stored = np.moveaxis(colour, 2, 0) if "planarconfig" in options else colour
    tifffile.imwrite(tmp_path / "deep.tif", stored, photometric="rgb", **options)
    assert_shows(tmp_path / "deep.tif", colour / 65535, atol=1e-8)


@pytest.mark.parametrize("colours", [1, 3])
@pytest.mark.parametrize("ending", ["png", "tif"])
def test_sixteen_bits_with_alpha_show_on_paper(tmp_path, colours, ending):
    alpha, path = np.where(GREY < 200, 65535, 0).astype(np.uint16), tmp_path / f"deep.{ending}"
    values = with_channels(*[DIM] * colours, alpha)
    if ending == "png":
        path.write_bytes(imagecodecs.png_encode(values))
    else:
        kind = "rgb" if colours == 3 else "minisblack"
        tifffile.imwrite(path, values, photometric=kind, extrasamples=["unassalpha"])
    assert_shows(path, np.where(alpha, DIM / 65535, 1))


@pytest.mark.parametrize(
    "encode",
    [
        imagecodecs.png_encode,
        imagecodecs.jpeg2k_encode,
        lambda values: b"P6 24 16 65535\n" + values.astype(">u2").tobytes(),
    ],
    ids=["png", "jp2", "ppm"],
)
def test_other_dim_colour_files_keep_their_sixteen_bits(tmp_path, encode):
    (tmp_path / "deep").write_bytes(encode(with_channels(DIM, DIM, DIM)))
    assert_shows(tmp_path / "deep", DIM / 65535, atol=1e-8)


@pytest.mark.parametrize(
    "values",
    [GREY / 255, *((GREY - 128.0).astype(kind) for kind in ("i1", "i4", "f2", ">f4"))],
    ids=lambda values: values.dtype.str,
)
def test_measurements_keep_their_values(tmp_path, values):
    tifffile.imwrite(tmp_path / "grey.tif", values)
    np.save(tmp_path / "grey.npy", values)
    assert_shows(tmp_path / "grey.tif", values)
    assert_shows(tmp_path / "grey.npy", values)


@pytest.mark.parametrize(("values", "cause"), [(GREY + 1e12, "offset"), (GREY * 1e300, "beyond")])
def test_measurements_that_float32_cannot_hold_are_refused(tmp_path, values, cause):
    tifffile.imwrite(tmp_path / "far.tif", values)
    with pytest.raises(gb.GmdbookError, match=rf"far\.tif.*{cause}"):
        gb.read_image(tmp_path / "far.tif")


def test_a_deep_tiff_with_a_missing_part_is_refused(tmp_path):
    tiles = iter([GREY[:, :16] / 255, None])
    tifffile.imwrite(tmp_path / "holed.tif", tiles, shape=(16, 32), dtype=float, tile=(16, 16))
    with pytest.raises(gb.GmdbookError, match=r"holed\.tif.*missing"):
        gb.read_image(tmp_path / "holed.tif")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("lost", [3, 300])
def test_a_tiff_that_has_lost_its_last_tags_is_refused(tmp_path, lost):
    PICTURE.convert("RGB").save(path := tmp_path / "cut.tif", compression="tiff_lzw")
    path.write_bytes(path.read_bytes()[:-lost])
    with pytest.raises(gb.GmdbookError, match=r"cut\.tif: it is damaged"):
        gb.read_image(path)


def test_two_grey_planes_are_two_channels(tmp_path):
    options = {"photometric": "minisblack", "planarconfig": "separate"}
    tifffile.imwrite(tmp_path / "two.tif", np.stack([DEEP, DIM]), **options)
    assert_shows(tmp_path / "two.tif", with_channels(DEEP, DIM) / 65535)


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_a_deep_tiff_is_turned_and_a_cut_one_is_named(tmp_path):
    path = tmp_path / "turned.tif"
    tifffile.imwrite(path, np.rot90(GREY / 255), extratags=[(274, "H", 1, 6)])
    assert_shows(path)
    for length in (6, 100, 1000):
        (tmp_path / "cut.tif").write_bytes(path.read_bytes()[:length])
        with pytest.raises(gb.GmdbookError, match=r"cut\.tif"):
            gb.read_image(tmp_path / "cut.tif")
