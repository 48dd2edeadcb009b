import numpy as np
import pytest
from scipy import ndimage

import gmdbook as gb
from gmdbook.detection import Background, score_detections

ROWS, COLS = np.indices((96, 96)) / 96
VIGNETTE = 1 - (ROWS - 0.4) ** 2 - (COLS - 0.5) ** 2
CODINGS = {
    "0-255": lambda grey: 255 * grey,
    "-1 to 1": lambda grey: 2 * grey - 1,
    "dark on white": lambda grey: 1 - grey,
    "tiny": lambda grey: 1e-6 * grey,
}
PAPERS = {
    "bytes": lambda s, rng: (255 - 200 * s).astype(np.uint8),
    "two-tone": lambda s, rng: s > 0.4,
    "grey": lambda s, rng: 0.4 + 0.3 * s,
    "noisy": lambda s, rng: rng.normal(s, 0.12),
    "clipped noise": lambda s, rng: rng.normal(1 - s, 0.12).clip(0, 1),
    "specks": lambda s, rng: np.maximum(s, rng.random(s.shape) < 0.01),
    "ramp": lambda s, rng: 0.5 * COLS + 0.6 * s,
    "vignette": lambda s, rng: rng.normal((1 - 0.8 * s) * VIGNETTE, 0.02),
}
EMPTY = {
    "black": lambda rng: 0 * ROWS,
    "grey": lambda rng: 0 * ROWS + 0.37,
    "gaussian": lambda rng: rng.normal(0, 0.1, ROWS.shape),
    "clipped": lambda rng: rng.normal(0, 0.3, ROWS.shape).clip(0, 1),
    "uniform": lambda rng: rng.random(ROWS.shape),
    "specks": lambda rng: rng.random(ROWS.shape) < 0.05,
    "coin flips": lambda rng: rng.random(ROWS.shape) < 0.5,
    "blotches": lambda rng: ndimage.gaussian_filter(rng.normal(size=ROWS.shape), 2),
    "vignette": lambda rng: VIGNETTE,
    "banded ramp": lambda rng: (20 * COLS).astype(np.uint8),
}


@pytest.mark.parametrize("name", CODINGS)
def test_neither_the_scenes_coding_nor_the_models_matters(
    detector, small_digits, digit_scenes, name
):
    code, (X, y) = CODINGS[name], small_digits[:2]
    recoded = detector.replace(classifier=gb.NeighborsClassifier().fit(code(X), y))
    clean = digit_scenes[0][0]
    for scene in clean, np.random.default_rng(0).normal(clean + 0.2 * COLS, 0.05):
        expected = detector.detect(scene)
        assert expected.sizes["object"] > 1
        for found in detector.detect(code(scene)), recoded.detect(code(scene)):
            assert score_detections(found, expected, overlap=0.9)["f1"] == 1
            np.testing.assert_allclose(found.confidence, expected.confidence, atol=0.01)


@pytest.mark.parametrize("name", PAPERS)
def test_digits_are_found_on_any_paper(detector, digit_scenes, name):
    rng, (scenes, truths) = np.random.default_rng(0), digit_scenes
    found = [detector.detect(PAPERS[name](scene, rng)) for scene in scenes[:8]]
    assert score_detections(found, truths[:8])["f1"] > 0.84


@pytest.mark.parametrize("name", EMPTY)
def test_empty_scenes_hold_nothing(detector, name):
    rng = np.random.default_rng(0)
    for _ in range(3):
        found = detector.detect(EMPTY[name](rng))
        assert found.sizes["object"] == 0
    assert {"label", "top", "left", "height", "width", "confidence"} <= set(found)


@pytest.mark.parametrize("noise", [0, 0.03])
def test_dense_writing_is_not_taken_for_noise(detector, small_digits, noise):
    rows = np.pad(small_digits[0][:36], ((0, 0), (1, 1), (1, 1))).reshape(6, 6, 18, 18)
    page = np.random.default_rng(0).normal(0.9 - 0.6 * np.hstack(np.hstack(rows)), noise)
    assert 34 <= detector.detect(page).sizes["object"] <= 36


def test_the_paper_is_recovered_under_the_ink(digit_scenes):
    paper = 0.9 - 0.3 * COLS
    scene = np.random.default_rng(0).normal(paper - 0.5 * digit_scenes[0][1], 0.02)
    assert np.abs(Background().paper(scene) - paper).max() < 0.04


def test_examples_teach_a_fixed_pattern(detector, digit_scenes):
    rng, scenes = np.random.default_rng(0), digit_scenes[0][:4]
    on_blank_paper = [detector.detect(scene) for scene in scenes]
    form = np.ones((96, 96))
    form[::9] = form[:, ::13] = 0.3
    learned = Background.learn(rng.normal(form, 0.02, (5, 96, 96)))
    pages = [rng.normal(form - 0.8 * scene, 0.02) for scene in scenes]
    scores = [
        score_detections([d.detect(page) for page in pages], on_blank_paper)["f1"]
        for d in (detector, detector.replace(background=learned))
    ]
    assert scores[0] < 0.5 < 0.85 < scores[1]
    with pytest.raises(gb.GmdbookError, match="pattern was learned on"):
        detector.replace(background=learned).detect(np.zeros((50, 50)))


def test_examples_teach_how_strong_stains_get(detector, small_digits):
    rng = np.random.default_rng(0)
    stains = np.zeros((9, 96, 96))
    for sheet in stains:
        top, left = rng.integers(10, 60, 2)
        sheet[top : top + 20, left : left + 3] = 0.1
    learned = Background.learn(stains[1:])
    assert learned.pattern is None
    assert detector.detect(stains[0]).sizes["object"] == 1
    informed = detector.replace(background=learned)
    assert informed.detect(stains[0]).sizes["object"] == 0
    assert informed.detect(np.pad(small_digits[0][0], 20)).label.item() == small_digits[1][0]
