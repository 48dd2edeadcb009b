import io
import json
import re
import zlib

import h5py
import numpy as np
import pytest
import xarray as xr
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import gmdbook as gb

IMAGES = np.random.default_rng(0).random((12, 6, 5), np.float32)
LABELS = np.array(["007", "Größe", "=1+1"] * 4)


@pytest.fixture
def path(tmp_path):
    gb.save(gb.NeighborsClassifier(gb.Tangent()).fit(IMAGES, LABELS), tmp_path / "model.nc")
    return tmp_path / "model.nc"


def carried(value, path):
    model = gb.NeighborsClassifier()
    model.cargo_ = value
    gb.save(model, path)
    return gb.load(path).cargo_


def forge(path, change):
    """Apply `change` to the open file, and give it a right checksum again."""
    content = io.BytesIO(path.read_bytes().rpartition(b"\ngmdbook model")[0])
    with h5py.File(content, "r+") as netcdf:
        change(netcdf)
    data = content.getvalue()
    path.write_bytes(data + b"\ngmdbook model, crc32 %08x\n" % zlib.crc32(data))


def rewrite(path, change):
    def change_structure(netcdf):
        netcdf.attrs["structure"] = change(netcdf.attrs["structure"])

    forge(path, change_structure)


@pytest.mark.parametrize(
    "array",
    [
        np.array([True, False]),
        np.array(2.5, np.float32),
        np.array([1.5], np.float16),
        np.array([1 + 2j]),
        np.array([1, 2], ">i4"),
        np.array([2**64 - 1], np.uint64),
        np.array([np.nan, -np.inf]),
        np.array([b"a", b"bc"]),
        np.array(["", "字", "\udce9"]),
        np.array(["a", None, 3], object),
        np.array(["2001-01-01"], "M8[D]"),
        np.empty((0, 3), np.float32),
        IMAGES.T,
        IMAGES[::-2, 1:],
    ],
    ids=lambda array: f"{array.dtype}{array.shape}",
)
@pytest.mark.parametrize("long", [False, True])
def test_arrays_come_back_as_they_were(tmp_path, array, long):
    array = np.repeat(array, 40) if long else array
    loaded = carried(array, tmp_path / "model.nc")
    np.testing.assert_array_equal(loaded, array, strict=True)
    assert loaded.flags.writeable
    assert np.isfortran(loaded) == np.isfortran(array)


def test_plain_values_keep_their_types(tmp_path):
    value = [None, True, 10**30, float("inf"), (1, [2]), {(1, 2): {"type": 0.1}}, np.float32(0.1)]
    assert repr(carried(value, tmp_path / "model.nc")) == repr(value)


def test_what_is_shared_is_stored_once_and_stays_shared(tmp_path):
    array, member = np.full((500, 500), np.pi), gb.NeighborsClassifier()
    first, flat, one, other = carried([array, array.ravel(), member, member], tmp_path / "model.nc")
    assert (tmp_path / "model.nc").stat().st_size < 1.1 * array.nbytes
    assert np.shares_memory(first, flat)
    assert one is other


def test_a_pipeline_predicts_as_before(tmp_path):
    model = make_pipeline(gb.features.UnitLength(), "passthrough", gb.KernelDensityClassifier())
    gb.save(model.fit(IMAGES, LABELS), tmp_path / "model.nc")
    loaded = gb.load(tmp_path / "model.nc")
    np.testing.assert_array_equal(loaded.predict_proba(1 - IMAGES), model.predict_proba(1 - IMAGES))


def test_the_file_is_netcdf_and_names_no_module(path):
    with xr.open_dataset(path, engine="h5netcdf") as opened:
        assert opened.format_version == 2
        assert any(variable.size == IMAGES.size for variable in opened.values())
        assert "gmdbook" not in opened.structure


def test_foreign_parts_are_refused_and_the_earlier_file_stays(path):
    class NeighborsClassifier(gb.NeighborsClassifier):
        pass

    earlier = path.read_bytes()
    for model, message in [
        (SVC(), r"gb\.register\(SVC\)"),
        ("model.nc", "got str"),
        (gb.VirtualData(SVC()), r"model\.classifier: it is a sklearn"),
        (NeighborsClassifier(), "Cannot save model"),
        (gb.NeighborsClassifier(priors=len), r"model\.priors"),
    ]:
        with pytest.raises(gb.GmdbookError, match=message):
            gb.save(model, path)
    assert path.read_bytes() == earlier


def test_foreign_files_are_refused(tmp_path):
    (tmp_path / "pickle").write_bytes(b"cos\ngetcwd\n(tR.")
    xr.Dataset({"a": 1}).to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    for name, message in [
        ("pickle", "not a gmdbook model"),
        ("other.nc", "another program"),
        ("absent", "No such file"),
    ]:
        with pytest.raises(gb.GmdbookError, match=f"{name}.*{message}"):
            gb.load(tmp_path / name)


def test_a_newer_file_asks_for_an_upgrade(path):
    forge(path, lambda netcdf: netcdf.attrs.modify("format_version", [3]))
    with pytest.raises(gb.GmdbookError, match=r"version 3 is newer.*Upgrade"):
        gb.load(path)


def test_any_cut_or_changed_byte_is_refused(path):
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    for position in [0, 8, len(whole) - 1, *rng.integers(len(whole), size=100)]:
        changed = bytes([whole[position] ^ rng.integers(1, 256)])
        for content in (whole[:position], whole[:position] + changed + whole[position + 1 :]):
            path.write_bytes(content)
            with pytest.raises(gb.GmdbookError, match=r"model\.nc"):
                gb.load(path)


@pytest.mark.parametrize("name", ["os.system", "Path", "GmdbookError", "Builder"])
def test_only_estimators_and_records_are_built(path, name):
    rewrite(path, lambda text: text.replace('"Tangent"', json.dumps(name)))
    with pytest.raises(gb.GmdbookError, match="does not have"):
        gb.load(path)


def test_a_variable_cannot_point_to_another_file(path, tmp_path):
    (tmp_path / "other").write_bytes(bytes(4000))

    def point_outside(netcdf):
        name = next(name for name in netcdf if "centres" in name)
        del netcdf[name]
        netcdf.create_dataset(name, (12, 30), "f4", external=[(str(tmp_path / "other"), 0, 4000)])

    forge(path, point_outside)
    with pytest.raises(gb.GmdbookError, match="not that of a gmdbook model"):
        gb.load(path)


def test_a_garbled_structure_raises_only_our_error(path):
    whole, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    words = ["null", "-1", "1e99", "[]", "{}", '"array"', '"|O"', '"<U999999999"', "[" * 5000]

    def garble(text):
        token = rng.choice(list(re.finditer(r'"[^"]*"|\d+', text)))
        return text[: token.start()] + rng.choice(words) + text[token.end() :]

    for _ in range(200):
        path.write_bytes(whole)
        rewrite(path, garble)
        try:
            assert isinstance(gb.load(path), gb.NeighborsClassifier)
        except gb.GmdbookError:
            refused += 1
    assert refused > 100


def test_a_parameter_that_the_file_lacks_gets_its_default(path):
    rewrite(path, lambda text: text.replace('"n_neighbors": 1,', ""))
    assert gb.load(path).predict(IMAGES).tolist() == LABELS.tolist()


@pytest.mark.parametrize("divisor", [1, 255])
def test_pixels_of_eight_bits_take_one_byte_each(tmp_path, divisor):
    pixels = np.random.default_rng(0).integers(256, size=(400, 500)).astype(np.float32) / divisor
    np.testing.assert_array_equal(carried(pixels, tmp_path / "model.nc"), pixels, strict=True)
    assert (tmp_path / "model.nc").stat().st_size < 1.1 * pixels.size
    for odd in (256, -1, 0.5, np.nan, -0.0, 3e38):
        pixels[-1, -1] = odd
        assert carried(pixels, tmp_path / "model.nc").tobytes() == pixels.tobytes()
