"""The model file: netCDF-4, followed by one line with its checksum.

Its attribute ``structure`` is JSON that describes the model, and its variables are the arrays.
"""

import io
import json
import os
import zlib
from typing import Any, BinaryIO

import h5py
import numpy as np

import gmdbook
from gmdbook.atomic import replacing
from gmdbook.errors import GmdbookError, check_path
from gmdbook.storage.structure import Builder, Describer, build_object

FORMAT_VERSION = 2

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_SEAL = b"\ngmdbook model, crc32 %08x\n"
_SEAL_BYTES = len(_SEAL % 0)
_BLOCK_BYTES = 1 << 20
#: What content of the wrong form raises while it is built.
_MALFORMED = ValueError, LookupError, TypeError, AttributeError, RuntimeError, OverflowError


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a gmdbook estimator, a Pipeline of them, a detector or a distance to a netCDF file.

    Parts that are not gmdbook's must be known to `gmdbook.register`.
    A file that is at `path` already is replaced, but only once the new one is whole.

    >>> import tempfile
    >>> import gmdbook as gb
    >>> model = gb.NeighborsClassifier().fit([[0, 0], [1, 1]], ["dark", "light"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gb.save(model, f"{folder}/model.nc")
    ...     gb.load(f"{folder}/model.nc").predict([[0.9, 0.8]])
    array(['light'], dtype='<U5')
    """
    import h5netcdf

    describer = Describer()
    structure = describer.describe(model, "model")
    if not _is_model(structure):
        raise GmdbookError(f"save(model, path) takes an estimator; got {type(model).__name__}.")
    # HDF5 does not recover from a failed write, so it writes to memory.
    content = io.BytesIO()
    with h5netcdf.File(content, "w") as netcdf:
        netcdf.attrs["title"] = f"gmdbook {type(model).__name__}"
        netcdf.attrs["format_version"] = FORMAT_VERSION
        netcdf.attrs["gmdbook_version"] = gmdbook.__version__
        netcdf.attrs["structure"] = json.dumps(structure)
        for name, array in describer.variables.items():
            sides = {f"n{side}" + "_" * axis: side for axis, side in enumerate(array.shape)}
            netcdf.dimensions.update({d: n for d, n in sides.items() if d not in netcdf.dimensions})
            netcdf.create_variable(name, tuple(sides), data=array)
    with replacing(path) as file:
        file.write(content.getbuffer())
        file.write(_SEAL % zlib.crc32(content.getbuffer()))


def load(path: str | os.PathLike[str]) -> Any:
    """Read the estimator that `save` wrote. No code in the file is run: it holds only data."""
    location = check_path("path", path)
    try:
        with location.open("rb") as file:
            _check_seal(file)
            with h5py.File(file, "r") as netcdf:
                return _build(netcdf, os.fstat(file.fileno()).st_size)
    except GmdbookError as error:
        raise GmdbookError(f"Cannot load {path}: {str(error).rstrip('.')}.") from error
    except (OSError, *_MALFORMED) as error:
        reason = getattr(error, "strerror", None) or "its content is not that of a gmdbook model"
        raise GmdbookError(f"Cannot load {path}: {reason}.") from error


def _check_seal(file: BinaryIO) -> None:
    """Keep damaged bytes from the HDF5 library, which can crash or hang on them."""
    if file.read(len(_HDF5_SIGNATURE)) != _HDF5_SIGNATURE:
        raise GmdbookError("it is not a gmdbook model")
    length = max(0, file.seek(0, os.SEEK_END) - _SEAL_BYTES)
    file.seek(0)
    checksum = 0
    for start in range(0, length, _BLOCK_BYTES):
        checksum = zlib.crc32(file.read(min(_BLOCK_BYTES, length - start)), checksum)
    if file.read() != _SEAL % checksum:
        raise GmdbookError(
            "it is not a whole gmdbook model. It is truncated, damaged or edited, or another "
            "program or a newer gmdbook wrote it"
        )


def _build(netcdf: h5py.File, file_bytes: int) -> Any:
    if (version := netcdf.attrs["format_version"].item()) > FORMAT_VERSION:
        raise GmdbookError(
            f"its format version {version} is newer than this gmdbook reads ({FORMAT_VERSION}). "
            "Upgrade gmdbook"
        )

    def read_variable(name: str) -> np.ndarray:
        # HDF5 can point into other files, and can declare more data than it holds.
        if "/" in name or not isinstance(netcdf.get(name, getlink=True), h5py.HardLink):
            raise KeyError(name)
        variable = netcdf[name]
        plain = variable.dtype.kind in "iuf" and not (variable.external or variable.is_virtual)
        if not plain or variable.nbytes > file_bytes:
            raise KeyError(name)
        return variable[...]

    structure = json.loads(netcdf.attrs["structure"])
    if not _is_model(structure):
        raise TypeError(structure)
    if version == 1:
        from gmdbook.storage.upgrade import upgrade

        return Builder(read_variable, upgrade).build(structure)
    return Builder(read_variable, build_object).build(structure)


def _is_model(structure: Any) -> bool:
    return isinstance(structure, dict) and structure["type"] in ("object", "pipeline")
