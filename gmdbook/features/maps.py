"""Feature maps: an image as a grid of cells, each described by the same features."""

import numpy as np

from gmdbook.features.base import ImageTransformer


class FeatureMap(ImageTransformer):
    """A description of each place in an image, written once for three uses.

    Pooled, it is a view of `InvariantClassifier` (§1.3). Matched place by place, it gives an
    anomaly map (§5.2). Scanned by a window, it gives a saliency map (chapter 8).
    """

    def apply(self, images: np.ndarray) -> np.ndarray:
        """Describe checked `images` (n, height, width[, channels]) of any size, on this thread.

        The result is float32 (n, rows, columns, features). Its cells tile the image evenly.
        """
        raise NotImplementedError
