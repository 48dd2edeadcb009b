"""Features"""

import numpy as np
from skimage import feature, measure

import gmdbook as gb
from benchmarks.harness import Row, benchmark, best_time

_PEER_IMAGES = 500


def numpy_orientations(images):
    """The same features by vectorised NumPy and OpenCV's Sobel operator."""
    import cv2

    count, height, width = images.shape
    strip = np.pad(images, ((0, 0), (1, 1), (0, 0))).reshape(-1, width)
    across, down = (
        cv2.Sobel(strip, -1, *order).reshape(count, -1, width)[:, None, 1:-1]
        for order in ((1, 0), (0, 1))
    )
    angles = np.arange(12, dtype=np.float32)[:, None, None] * np.float32(np.pi / 6)
    shares = across * np.cos(angles) + down * np.sin(angles) - np.hypot(across, down) * 0.866
    cells = (np.arange(6, dtype=np.float32)[:, None] + 0.5) * height / 6 - 0.5
    windows = np.exp(-2 * ((np.arange(height, dtype=np.float32) - cells) * 6 / height) ** 2)
    return np.sqrt(windows @ np.maximum(shares, 0) @ windows.T)


def scikit_hog(images):
    return [feature.hog(image, 12, (4, 4), (1, 1)) for image in images]


def opencv_hu(images):
    import cv2

    return [cv2.HuMoments(cv2.moments(image)) for image in images]


def scikit_hu(images):
    central = (measure.moments_central(image) for image in images)
    return [measure.moments_hu(measure.moments_normalized(moments)) for moments in central]


def row(name, transformer, images, target=None, peers=()):
    """Peers are timed on some of the images, and scaled up."""
    transformer.fit_transform(images[:20])
    seconds = best_time(lambda: transformer.fit_transform(images))
    some = images[:_PEER_IMAGES]
    scaled = {
        peer: best_time(lambda work=work: work(some), 2) * len(images) / len(some)
        for peer, work in dict(peers).items()
    }
    return Row(name, seconds, target, scaled)


@benchmark
def gradient_orientations():
    images = gb.datasets.load("mnist").image.values
    peers = {"NumPy and OpenCV": numpy_orientations, "scikit-image HOG": scikit_hog}
    transformer = gb.features.GradientOrientations()
    yield row("gradient orientations, MNIST's 70,000", transformer, images, 4, peers)
    large = np.random.default_rng(0).random((2000, 128, 128), np.float32)
    yield row("gradient orientations, 2,000 of 128×128", transformer, large)


@benchmark
def other_features():
    images = np.tile(gb.datasets.load("sample").image.values, (4, 1, 1))
    peers = {"HuMoments": {"OpenCV": opencv_hu, "scikit-image": scikit_hu}}
    for name in (
        "OrientationPatterns",
        "PowerSpectrum",
        "FourierMellin",
        "AngularSpectrum",
        "HuMoments",
        "ZernikeMoments",
        "MomentNormalizer",
        "GreyLevelNormalizer",
        "UnitLength",
    ):
        transformer = getattr(gb.features, name)()
        yield row(f"{name}, 20,000 of 28×28", transformer, images, peers=peers.get(name, ()))
