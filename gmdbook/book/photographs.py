"""A small colour corpus, cut from the photographs that ship with scikit-image."""

import numpy as np
import xarray as xr

#: Each class's function in `skimage.data`. All are in the public domain or under CC0, and that
#: module names their authors.
_SOURCES = {
    "astronaut's portrait": "astronaut",
    "brick wall": "brick",
    "cup of coffee": "coffee",
    "distant galaxies": "hubble_deep_field",
    "grass": "grass",
    "gravel": "gravel",
    "retina": "retina",
    "rocket on its launch pad": "rocket",
    "stained colon glands": "immunohistochemistry",
    "tabby cat": "chelsea",
}
_SIDE = 32
#: Rows and columns of the blocks of 2×2 tiles that are cut. The smallest photograph holds these.
_BLOCKS = (4, 6)


def photo_tiles() -> xr.Dataset:
    """960 tiles of 32×32 pixels from the middles of ten photographs, each of which is a class.

    ``image`` (sample, row, col, channel) is RGB from 0 to 1; the three textures are grey. Tiles
    do not overlap. ``group`` names the block of four neighbours that a tile belongs to, and
    ``split`` is "test" for a third of the blocks.

    >>> dict(photo_tiles().sizes)
    {'sample': 960, 'row': 32, 'col': 32, 'channel': 3}
    """
    rows, columns = np.indices((*_BLOCKS, 4)).reshape(3, -1)[:2]
    split = np.where((rows + columns) % 3 == 1, "test", "train")
    blocks = list(zip(rows, columns, strict=True))
    groups = [f"{name}-{row}-{column}" for name in _SOURCES.values() for row, column in blocks]
    images = np.concatenate([_cut(name) for name in _SOURCES.values()])
    return xr.Dataset(
        {
            "image": (("sample", "row", "col", "channel"), np.divide(images, 255, dtype="f4")),
            "label": ("sample", np.repeat(list(_SOURCES), len(blocks))),
            "group": ("sample", groups),
            "split": ("sample", np.tile(split, len(_SOURCES))),
        }
    )


def _cut(name: str) -> np.ndarray:
    """One photograph's tiles, block after block: (tile, row, col, 3) from 0 to 255."""
    import skimage.data

    photo = np.atleast_3d(getattr(skimage.data, name)())
    height, width = 2 * _SIDE * np.array(_BLOCKS)
    top, left = (len(photo) - height) // 2, (photo.shape[1] - width) // 2
    middle = np.broadcast_to(photo[top : top + height, left : left + width], (height, width, 3))
    tiles = middle.reshape(_BLOCKS[0], 2, _SIDE, _BLOCKS[1], 2, _SIDE, 3)
    return tiles.transpose(0, 3, 1, 4, 2, 5, 6).reshape(-1, _SIDE, _SIDE, 3)
