"""Opening DICOM files, with pydicom."""

from io import BufferedReader
from typing import Any

import imagecodecs
import numpy as np

from gmdbook.errors import GmdbookError
from gmdbook.io.pixels import Samples, Source, depth_of

#: Where a file of several frames keeps the tags that a plain one has at its top.
_FRAME_GROUPS = ("PixelValueTransformationSequence", "FrameVOILUTSequence")
_DISPLAY_TAGS = ("RescaleSlope", "RescaleIntercept", "WindowCenter", "WindowWidth")
#: The kinds of compression for which pydicom needs a further package, and imagecodecs does not.
_CODECS = {
    **dict.fromkeys(("51", "57", "70"), "jpeg8_decode"),
    **dict.fromkeys(("80", "81"), "jpegls_decode"),
    **dict.fromkeys(("90", "91", "201", "202", "203"), "jpeg2k_decode"),
}


def is_dicom(file: BufferedReader) -> bool:
    """Whether `file` begins like a DICOM file."""
    start = file.peek()[:132]
    # Old files have no preamble, and begin with a tag of group 2 or 8.
    bare = start[:2] in (b"\2\0", b"\10\0") and file.name.lower().endswith((".dcm", ".dicom"))
    return start[128:] == b"DICM" or bare


def is_report(file: BufferedReader) -> bool:
    """Whether a DICOM file is whole, and holds a report or a plan instead of pixels."""
    dataset = _header(file)
    kind = getattr(dataset.get("SOPClassUID"), "name", "Image")
    named = file.name.lower().endswith((".dcm", ".dicom"))
    return "Rows" not in dataset and not (named and "Image" in kind)


def open_dicom(file: BufferedReader) -> Source:
    """The first frame: through its window if it has one, or else in its own units."""
    dataset = _header(file)
    if "Rows" not in dataset:
        raise GmdbookError("this DICOM file holds no image")
    channels = 1 if dataset.PhotometricInterpretation.startswith("MONO") else 3
    return Source((dataset.Rows, dataset.Columns), channels, lambda *_: _samples(dataset))


def _header(file: BufferedReader) -> Any:
    try:
        import pydicom
    except ImportError as error:
        raise GmdbookError("DICOM needs an extra: pip install 'gmdbook[dicom]'") from error
    dataset = pydicom.dcmread(file, defer_size="1 MB", force=True)
    dataset.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
    return dataset


def _samples(dataset: Any) -> Samples:
    from pydicom import pixels

    stored = _stored(dataset)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        colours = pixels.apply_color_lut(stored, dataset)[..., :3]
        return Samples(colours, depth_of(colours.dtype))
    bits = depth_of(stored.dtype, dataset.get("BitsStored"))
    if stored.ndim == 3:
        lossy = dataset.get("LossyImageCompression") == "01"
        return Samples(stored, dataset.BitsStored, lossy=lossy)
    _tidy_display_tags(dataset)
    values = pixels.apply_modality_lut(stored, dataset)
    if (shown := _windowed(values, dataset)) is not None:
        values, bits = 255 * shown.clip(0, 1), 8
    elif dataset.get("Modality") in ("CT", "PT") or not _keeps_values(dataset):
        bits = 0
    if dataset.PhotometricInterpretation == "MONOCHROME1":
        values = 2**bits - 1 - values.astype(np.float64)
    # A viewer shows what lies outside the scanned field as the darkest value inside.
    if (padding := _padding(stored, dataset)).any() and not padding.all():
        values = np.where(padding, values[~padding].min(), values)
    return Samples(values[..., None], bits)


def _stored(dataset: Any) -> np.ndarray:
    from pydicom import encaps, pixels

    codec = _CODECS.get(dataset.file_meta.TransferSyntaxUID.removeprefix("1.2.840.10008.1.2.4."))
    if codec is None or (dataset.SamplesPerPixel > 1 and codec == "jpeg2k_decode"):
        return pixels.pixel_array(dataset, index=0)
    count = int(dataset.get("NumberOfFrames") or 1)
    frame = encaps.get_frame(dataset.PixelData, 0, number_of_frames=count)
    values = getattr(imagecodecs, codec)(frame)
    if dataset.PixelRepresentation and values.dtype.kind == "u":
        # These codecs know no sign, so it is the highest of the stored bits.
        spare = 8 * values.itemsize - dataset.BitsStored
        return (values << spare).view(f"i{values.itemsize}") >> spare
    return values


def _tidy_display_tags(dataset: Any) -> None:
    """Put the first frame's tags where pydicom looks for them, and drop those that are empty."""
    for place in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        for groups in (dataset.get(place) or [])[:1]:
            for name in _FRAME_GROUPS:
                for item in (groups.get(name) or [])[:1]:
                    dataset.update(item)
    for name in (*_DISPLAY_TAGS, "VOILUTFunction"):
        if name in dataset and dataset[name].is_empty:
            del dataset[name]


def _keeps_values(dataset: Any) -> bool:
    rescale = dataset.get("RescaleSlope", 1), dataset.get("RescaleIntercept", 0)
    return rescale == (1, 0) and not dataset.get("ModalityLUTSequence")


def _windowed(values: np.ndarray, dataset: Any) -> np.ndarray | None:
    """`values` from 0 to 1, through the first lookup table or window, if there is one."""
    from pydicom import Dataset, pixels

    if dataset.get("VOILUTSequence"):
        table = dataset.VOILUTSequence[0]
        count, first, bits = table.LUTDescriptor
        entries = table.LUTData
        if isinstance(entries, bytes):
            order = "<" if dataset.file_meta.TransferSyntaxUID.is_little_endian else ">"
            entries = np.frombuffer(entries, "u1" if len(entries) == count else f"{order}u2")
        # pydicom would hold the positions in the entries' type, where eight bits overflow.
        positions = np.rint(np.nan_to_num(values)).astype(np.int64) - first
        return np.take(np.asarray(entries), positions, mode="clip") / (2**bits - 1)
    if not np.any(dataset.get("WindowWidth")) or "WindowCenter" not in dataset:
        return None
    # pydicom maps the window onto the range of the stored type, which real values do not have.
    window = Dataset()
    window.PhotometricInterpretation = "MONOCHROME2"
    window.BitsStored, window.PixelRepresentation = 1, 0
    for name in ("WindowCenter", "WindowWidth", "VOILUTFunction"):
        if name in dataset:
            window.add(dataset[name])
    if "BitsStored" not in dataset or np.min(dataset.WindowWidth) < 1:
        window.VOILUTFunction = "LINEAR_EXACT"
    with np.errstate(over="ignore"):
        return pixels.apply_windowing(values, window)


def _padding(stored: np.ndarray, dataset: Any) -> np.ndarray:
    if (value := dataset.get("PixelPaddingValue")) is None:
        return ~np.isfinite(stored)
    limit = dataset.get("PixelPaddingRangeLimit")
    # Some scanners write a negative value as an unsigned one.
    ends = np.array([value, value if limit is None else limit]).astype(stored.dtype)
    return (ends.min() <= stored) & (stored <= ends.max())
