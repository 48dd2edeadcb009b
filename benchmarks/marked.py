"""Learning from marked scenes, and finding objects with what was learned."""

import numpy as np

import gmdbook as gb
from benchmarks.harness import Row, benchmark, best_time, peak_megabytes
from gmdbook.experiments.watershed import Watershed


def _scene(scenes):
    """A training scene of 640×480, cut from a larger one if need be."""
    large = next(each.values for each in scenes if each.size >= 640 * 480)
    return large[:480, :640] if large.shape[1] >= 640 else large.swapaxes(0, 1)[:480, :640]


@benchmark
def marked_scenes():
    """MarkedDetector on 20 marked scenes"""
    for corpus in ("nuclei", "smears"):
        scenes, marks = gb.datasets.scenes(corpus, "train")
        model, scene = gb.MarkedDetector(), _scene(scenes)
        model.fit(scenes[:1], marks[:1])
        seconds = best_time(lambda: model.fit(scenes, marks), 1)  # noqa: B023
        yield Row("learning from 20 scenes", seconds, target=60, case=corpus)
        seconds = best_time(lambda: model.detect(scene))  # noqa: B023
        yield Row("one scene of 640×480", seconds, target=0.3, case=corpus)


@benchmark
def large_scene():
    """A scene of 3,840×2,880, tiled from 36 of nuclei"""
    scenes, marks = gb.datasets.scenes("nuclei", "train")
    model, scene = gb.MarkedDetector().fit(scenes, marks), np.tile(_scene(scenes), (6, 6))
    before = peak_megabytes(reset=True)
    seconds = best_time(lambda: model.detect(scene), 1)
    memory = {"megabytes": peak_megabytes() - before, "target_megabytes": 4 * scene.nbytes / 2**20}
    yield Row("finding 3,000 nuclei; memory beyond the scene", seconds, 36 * 0.3, **memory)


@benchmark
def beside_watershed():
    """Learning from 20 scenes of nuclei, beside tuning scikit-image's threshold and watershed"""
    scenes, marks = gb.datasets.scenes("nuclei", "train")
    model = gb.MarkedDetector().fit(scenes[:1], marks[:1])
    peer = {"scikit-image, tuned": best_time(lambda: Watershed().fit(scenes, marks), 1)}
    yield Row("learning", best_time(lambda: model.fit(scenes, marks), 1), peers=peer, lead=2)
