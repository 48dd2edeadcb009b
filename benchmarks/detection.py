"""Saliency maps, repeated detection and the joint search."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

import gmdbook as gb
from benchmarks.harness import Row, benchmark, best_time, peak_megabytes
from gmdbook.compute.threads import thread_count
from gmdbook.detection import JointSearch, make_scenes


def _match_templates(scene, references, heights):
    """OpenCV's maps, with the scales shared out among the threads as ours are."""
    import cv2

    def match(height):
        factor = references.shape[1] / height
        level = cv2.resize(scene, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
        for reference in references:
            cv2.matchTemplate(level, reference, cv2.TM_CCORR_NORMED)

    with ThreadPoolExecutor(thread_count()) as pool:
        list(pool.map(match, heights))


def _time_each(finder, scenes):
    return best_time(lambda: [finder.detect(scene) for scene in scenes]) / len(scenes)


@benchmark
def coil_scene():
    """One COIL-20 scene: 720 references of 24×24, at 40 scales"""
    X, y, _, _ = gb.datasets.arrays("coil20", 24)
    scenes = gb.datasets.arrays("coil20-scenes")[2][::36]  # One of each object.
    detector = gb.Detector(gb.NeighborsClassifier(gb.Cosine()).fit(X, y), (64, 320), 40)
    exhaustive = detector.replace(rejectors=())
    found, heights = _time_each(detector, scenes), np.geomspace(64, 320, 40)
    maps = best_time(lambda: exhaustive.saliency(scenes[0]), 2)
    peer = {"OpenCV matchTemplate": best_time(lambda: _match_templates(scenes[0], X, heights), 2)}
    yield Row("full saliency maps, no rejectors", maps, peers=peer, lead=3)
    # This search skips most windows, and the peer scores them all, so the two are not compared.
    yield Row("detection, pruned by rejectors and bounds", found, target=0.18)


@benchmark
def digit_scenes():
    """One scene of USPS digits"""
    X, y, X_test, y_test = gb.datasets.arrays("usps")
    scenes = [scene for scene, _ in make_scenes(X_test, y_test, 20, (96, 96), (2, 5), (16, 32))]
    detector = gb.Detector(gb.NeighborsClassifier().fit(X, y), (16, 32), 10)
    for name, handicap in {"by strokes": "strokes", "10 scales": "local"}.items():
        seconds = _time_each(detector.replace(handicap=handicap), scenes)
        yield Row(f"2 to 5 digits in 96×96, {name}, 7,291 references", seconds)
    pairs = [scene for scene, _ in make_scenes(X_test, y_test, 20, (32, 32), 2, overlap=1 / 3)]
    models = {
        "640 densities": gb.MixtureClassifier(64),
        "7,291 references": gb.NeighborsClassifier(),
    }
    for name, model in models.items():
        seconds = _time_each(JointSearch(model.fit(X, y)), pairs)
        yield Row(f"joint search of 2 digits in 32×32, {name}", seconds, target=0.5)


@benchmark
def pages():
    """Noisy, unevenly lit pages with one USPS digit in 10,000 pixels, and a page of writing"""
    X, y, X_test, y_test = gb.datasets.arrays("usps")
    detector = gb.Detector(gb.NeighborsClassifier().fit(X, y), (16, 32))
    for height, width in (1000, 1500), (2000, 3000):
        layout = (height, width), height * width // 10_000, (16, 32)
        page, _ = next(make_scenes(X_test, y_test, 1, *layout, noise=0.05, shading=0.3))
        seconds = _time_each(detector, [page])
        work = f"a page of {height:,}×{width:,}"
        yield Row(work, seconds, megabytes=peak_megabytes(), target_megabytes=1500)
    options = {"lines": True, "gap": (1, 12), "ruling": 0.3, "shadow": 0.4, "noise": 0.02}
    page, _ = next(make_scenes(X_test, y_test, 1, (1500, 2000), 1000, (24, 48), **options))
    seconds = _time_each(detector.replace(sizes=None), [page])
    work = "1,000 written digits on a ruled page of 1,500×2,000, sizes not given"
    yield Row(work, seconds, megabytes=peak_megabytes(), target_megabytes=1500)
