"""Colour, stacks of stains, masks and depths, as instruments and programs write them."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

import gmdbook as gb
from gmdbook.images.resizing import resize
from gmdbook.io import folders

RNG = np.random.default_rng(0)
STAINS = RNG.integers(0, 4000, (5, 18, 24), np.uint16)
COLOUR = RNG.integers(0, 256, (18, 24, 3), np.uint8)
RAMP = np.linspace(0, 1, 18 * 24, dtype=np.float32).reshape(18, 24)


def last(planes):
    return np.moveaxis(planes, 0, -1)


def save(folder, name, values, **options):
    (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".tif":
        tifffile.imwrite(path, values, **options)
    elif path.suffix == ".npy":
        np.save(path, values)
    else:
        Image.fromarray(values).save(path, **options)
    return path


@pytest.mark.parametrize("ending", ["png", "bmp", "ppm", "tif", "jp2", "npy"])
def test_colour_is_kept_and_grey_saved_as_colour_is_grey(tmp_path, ending):
    path = save(tmp_path, f"colour.{ending}", COLOUR)
    np.testing.assert_allclose(gb.read_image(path), COLOUR / 255, atol=1e-6)
    luma = np.asarray(Image.fromarray(COLOUR).convert("L")) / np.float32(255)
    np.testing.assert_array_equal(gb.read_image(path, 9, grey=True), resize(luma, 9))
    grey = gb.read_image(save(tmp_path, f"grey.{ending}", COLOUR[..., [1, 1, 1]]))
    np.testing.assert_allclose(grey, COLOUR[..., 1] / 255, atol=1e-6)


@pytest.mark.parametrize("ending", ["jpg", "png"])
def test_a_large_turned_photograph_read_small_is_the_resized_whole(tmp_path, ending):
    picture = Image.fromarray(COLOUR[:6, :8]).resize((803, 601), Image.Resampling.BICUBIC)
    picture.getexif()[0x0112] = 6
    picture.save(path := tmp_path / f"photo.{ending}", exif=picture.getexif(), compress_level=1)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(path))) / 255
    expected = resize(upright, (40, 30), channels=True)
    np.testing.assert_allclose(gb.read_image(path, (40, None)), expected, atol=0.025)


@pytest.mark.parametrize("count", [2, 3, 4, 5])
@pytest.mark.parametrize(
    ("arrange", "options"),
    [
        (lambda s: s, {"imagej": True, "metadata": {"axes": "CYX"}}),
        (lambda s: np.stack([s, s // 2]), {"imagej": True, "metadata": {"axes": "ZCYX"}}),
        (lambda s: s, {"imagej": True, "truncate": True, "metadata": {"axes": "CYX"}}),
        (lambda s: np.stack([s, s // 2], 1), {"ome": True, "metadata": {"axes": "CZYX"}}),
        (lambda s: s, {"photometric": "minisblack", "metadata": None}),
        (last, {"photometric": "minisblack", "planarconfig": "contig", "metadata": None}),
        (lambda s: s, {}),
        (last, {}),
    ],
    ids=["ImageJ", "depths", "one header", "OME", "pages", "samples", "array", "array, last"],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_every_stain_of_a_tiff_is_a_channel(tmp_path, count, arrange, options):
    path = save(tmp_path, "stack.tif", arrange(STAINS[:count]), **options)
    np.testing.assert_allclose(gb.read_image(path), last(STAINS[:count]) / 65535, atol=1e-7)


@pytest.mark.parametrize("kind", ["imagej", "ome"])
def test_a_stack_that_has_lost_stains_is_refused(tmp_path, kind):
    path = save(tmp_path, "cut.tif", STAINS, metadata={"axes": "CYX"}, **{kind: True})
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(gb.GmdbookError, match=r"cut\.tif: it is damaged"):
        gb.read_image(path)


def test_of_depths_pages_and_previews_the_first_full_image_is_read(tmp_path):
    depths = save(tmp_path, "z.tif", STAINS, imagej=True, metadata={"axes": "ZYX"})
    np.testing.assert_allclose(gb.read_image(depths), STAINS[0] / 65535, atol=1e-7)
    with tifffile.TiffWriter(tmp_path / "scan.tif") as file:
        file.write(COLOUR[:4, :4], subfiletype=1, metadata=None)
        for channel in (0, 1):
            file.write(COLOUR[..., channel], metadata=None)
    np.testing.assert_allclose(gb.read_image(tmp_path / "scan.tif"), COLOUR[..., 0] / 255, 1e-6)


@pytest.mark.parametrize("compression", ["group4", "tiff_lzw", "packbits"])
def test_a_scanner_s_two_tones(tmp_path, compression):
    Image.fromarray(RAMP > 0.3).save(tmp_path / "fax.tif", compression=compression)
    np.testing.assert_array_equal(gb.read_image(tmp_path / "fax.tif"), RAMP > 0.3)


@pytest.mark.parametrize("scale", [1, 257])
def test_a_colour_map_of_either_depth(tmp_path, scale):
    table = scale * np.arange(256, dtype=np.uint16) * np.array([[1], [0], [1]], np.uint16)
    path = save(tmp_path, "map.tif", COLOUR[..., 0], photometric="palette", colormap=table)
    np.testing.assert_allclose(gb.read_image(path), COLOUR[..., :1] * [1, 0, 1] / 255, atol=1e-6)


@pytest.mark.parametrize(
    ("gap", "tags"),
    [(np.nan, []), (np.inf, []), (-3.4e38, []), (-9999, [(42113, "s", 0, "-9999")])],
)
def test_masked_pixels_get_a_usual_value_and_leave_the_others_alone(tmp_path, gap, tags):
    degrees = 20 + 15 * RAMP
    holed = np.where(RAMP < 0.1, np.float32(gap), degrees)
    image = gb.read_image(save(tmp_path, "map.tif", holed, extratags=tags))
    np.testing.assert_array_equal(image[RAMP >= 0.1], degrees[RAMP >= 0.1])
    assert 20 < image[0, 0] < 35


def test_a_jpeg_of_twelve_bits_is_read_unless_it_is_cut(tmp_path):
    content = imagecodecs.jpeg8_encode((4095 * RAMP).astype("u2"), level=100, bitspersample=12)
    (path := tmp_path / "deep.jpg").write_bytes(content)
    np.testing.assert_allclose(gb.read_image(path), RAMP, atol=0.002)
    path.write_bytes(content[:-40])
    with pytest.raises(gb.GmdbookError, match="truncated"):
        gb.read_image(path)


def test_arrays_that_are_no_images_are_passed_over_and_never_unpickled(tmp_path):
    save(tmp_path, "a/cell.npy", STAINS[:2])
    save(tmp_path, "a/cell_seg.npy", np.array({"masks": 1}))
    save(tmp_path, "labels.npy", np.arange(9))
    assert gb.read_folder(tmp_path).image.shape == (1, 18, 24, 2)
    with pytest.raises(gb.GmdbookError, match="does not hold one image"):
        gb.read_image(tmp_path / "a/cell_seg.npy")


def test_a_folder_may_mix_grey_with_colour_and_full_depths(tmp_path):
    green = COLOUR[..., 1]
    save(tmp_path, "a/1.png", green), save(tmp_path, "a/2.png", COLOUR)
    save(tmp_path, "a/3.tif", green.astype("u2") * 256 + green // 2)
    save(tmp_path, "a/4.tif", np.tile(green, (2, 1)) / np.float32(255))
    data = gb.read_folder(tmp_path)
    assert data.image.dims == ("sample", "row", "col", "channel")
    np.testing.assert_allclose(data.image[[0, 2]], [COLOUR[..., [1, 1, 1]] / 255] * 2, atol=0.003)
    np.testing.assert_allclose(data.image[1], COLOUR / 255, atol=1e-6)
    assert data.file_height.values.tolist() == [18, 18, 18, 36]
    assert data.image.file_bits.values.tolist() == [8, 8, 16, 0]
    assert gb.read_folder(tmp_path, grey=True).image.shape == (4, 18, 24)
    widths = gb.read_folder(tmp_path, (9, None)).image.notnull().all(["row", "channel"]).sum("col")
    assert widths.values.tolist() == [12, 12, 12, 6]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (STAINS[0], "uses only 12 of its 16 bits"),
        (20 + RAMP, "measurements from 20 to 21"),
        (last(STAINS), "has 5 channels, but .* has 1"),
    ],
    ids=["counts", "degrees", "stains"],
)
def test_files_that_cannot_be_compared_are_refused(tmp_path, values, cause):
    save(tmp_path, "a/plain.png", COLOUR[..., 0]), save(tmp_path, "b/other.tif", values)
    with pytest.raises(gb.GmdbookError, match=rf"other\.tif.*{cause}"):
        gb.read_folder(tmp_path)


def test_all_unreadable_files_are_named_at_once(tmp_path):
    save(tmp_path, "a/fine.png", COLOUR)
    names = [f"cut{n}.{ending}" for n in range(3) for ending in ("png", "jpg", "czi")]
    for name in names:
        (tmp_path / "a" / name).write_bytes(b"cut")
    with pytest.raises(gb.GmdbookError, match="9 files cannot be read") as caught:
        gb.read_folder(tmp_path)
    assert all(name in str(caught.value) for name in names)


def test_a_folder_too_large_for_memory_is_shrunk_unless_a_size_is_given(tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "_MOST_UNASKED", 200_000)
    for n in range(2):
        save(tmp_path, f"a/{n}.bmp", np.tile(COLOUR, (12, 12, 1)))
    with pytest.warns(UserWarning, match="216×288 are read at 79×105"):
        assert gb.read_folder(tmp_path).image.size <= 50_000
    assert gb.read_folder(tmp_path, (216, 288)).image.shape == (2, 216, 288, 3)
