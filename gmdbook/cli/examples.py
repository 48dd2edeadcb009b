"""The input of ``fit`` and ``evaluate``."""

from pathlib import Path

import xarray as xr

from gmdbook.cli.output import remark
from gmdbook.errors import GmdbookError
from gmdbook.invariant.sizing import input_shape
from gmdbook.io.folders import affordable_shape, read_dataset, usual_shape
from gmdbook.io.labels import labelled_files


def read_examples(
    folder: Path,
    labels: Path | None,
    label_column: str | None,
    group_column: str | None = None,
    class_level: int | None = None,
    *,
    pretrained: bool = False,
    with_test: bool = True,
) -> xr.Dataset:
    """As `read_folder`, at the images' usual size or as much of it as is of use."""
    files, columns = labelled_files(folder, labels, label_column, group_column, class_level)
    tested = [split == "test" for split in columns.get("split", ())]
    if not with_test and any(tested) and not all(tested):
        remark(f"Leaving out the {sum(tested):,} images of the test part.")
        kept = [n for n, is_test in enumerate(tested) if not is_test]
        files = [files[n] for n in kept]
        columns = {name: [values[n] for n in kept] for name, values in columns.items()}
    if len(set(columns["label"])) < 2:
        raise GmdbookError(
            f"All images of {folder} have the label {columns['label'][0]!r}. Sort them into one "
            "subfolder per class, or give a table with --labels. If they are all good examples, "
            "add --only-good."
        )
    paths = [folder / file for file in files]
    # A network gains more from pixels than they cost, and takes three channels.
    usual = (*usual_shape(paths), 3) if pretrained else affordable_shape(paths)
    shape = input_shape(usual, len(files), pretrained)
    return read_dataset(folder, files, (shape[0], shape[1]), False, **columns)
