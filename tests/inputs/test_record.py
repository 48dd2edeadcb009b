import numpy as np
import pytest

import gmdbook as gb

CODINGS = {
    "fractions": lambda X: X,
    "signed": lambda X: 2 * X - 1,
    "bytes": lambda X: np.rint(255 * X).astype(np.uint8),
    "whole numbers": lambda X: np.rint(255 * X.astype(float)),
    "words": lambda X: np.rint(65535 * X).astype(np.uint16),
}


@pytest.fixture(scope="module")
def few(digits):
    return digits[0][:60], digits[1][:60], np.rint(255 * digits[0][60:80]) / 255


@pytest.mark.parametrize("fitted", CODINGS)
@pytest.mark.parametrize("given", CODINGS)
def test_new_images_are_brought_to_the_model_s_coding(few, fitted, given):
    X, y, new = few
    record = gb.NeighborsClassifier().fit(CODINGS[fitted](X), y).input_
    conformed = record.conform(CODINGS[given](new))
    # To a model of 16 bits, small whole numbers are a dark image.
    new = new / 257 if (fitted, given) == ("words", "whole numbers") else new
    unit = (conformed - record.black) / (record.white - record.black)
    np.testing.assert_allclose(unit.clip(0, 1), new, atol=0.003)


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (gb.KernelDensityClassifier(alpha=1), "predict_proba"),
        (gb.VirtualData(gb.NeighborsClassifier()), "predict"),
        (gb.VariableWidthClassifier(alpha=1), "predict"),
        (gb.PCA(3), "transform"),
        (gb.features.Smoothing(), "transform"),
        (gb.SVDD(), "score_samples"),
        (gb.GaussianMixture(1), "score_samples"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_every_kind_of_model_uses_its_record(few, model, method):
    X, y, new = few
    answer = getattr(model.fit(CODINGS["bytes"](X), y), method)
    expected = answer(CODINGS["bytes"](new))
    for images in (new, np.stack([new] * 3, axis=-1)):
        np.testing.assert_allclose(answer(images), expected, rtol=1e-3, atol=0.01)
    with pytest.raises(gb.GmdbookError, match=r"has 2 channels, but .* with 1"):
        answer(np.stack([new] * 2, axis=-1))


def test_a_model_of_colour_takes_grey_but_no_lone_image_as_a_batch(few):
    X, y, _ = few
    model = gb.NeighborsClassifier().fit(X[..., None] * [1, 0.9, 0.8], y)
    assert model.score(X, y) == 1
    assert model.explain(X[0]).image.shape == (16, 16, 3)
    with pytest.raises(gb.GmdbookError, match=r"image\[None\]"):
        model.predict(np.stack([X[0]] * 3, axis=-1))


@pytest.mark.parametrize("coding", CODINGS)
def test_dark_and_blank_images_are_images_whatever_their_batch(few, coding):
    X, y, new = few
    record = gb.NeighborsClassifier().fit(CODINGS[coding](X), y).input_
    batch = CODINGS[coding](
        np.stack([0 * new[0], new[0] / 255, new[0] / 50, 1 + 0 * new[0], new[0]])
    )
    np.testing.assert_array_equal(record.conform(batch), batch)
    for image in batch:
        np.testing.assert_array_equal(record.conform(image[None])[0], image)


@pytest.mark.parametrize(
    ("fitted", "given", "cause"),
    [
        (lambda X: X, lambda X: 4000.5 * X, "Sample 0 of X has values from 0 to 35"),
        (lambda X: X, lambda X: (4000 * X).astype(np.uint16), "only 12 of its 16 bits"),
        (lambda X: (4000 * X).astype(np.uint16), CODINGS["bytes"], "has 8 bits"),
        (lambda X: 2000 * X - 1000, lambda X: X, "fitted on values from -1000 to 1000"),
    ],
)
def test_what_cannot_be_matched_is_refused_with_the_cause(few, fitted, given, cause):
    X, y, new = few
    with pytest.raises(gb.GmdbookError, match=cause):
        gb.NeighborsClassifier().fit(fitted(X), y).predict(given(new))


def test_plain_features_and_a_hot_pixel_are_left_alone(few):
    X, y, new = few
    flat = gb.NeighborsClassifier().fit(255 * X.reshape(60, -1), y).input_
    assert flat.conform(rows := new.reshape(20, -1)) is rows
    hot = new.copy()
    hot[:, 0, 0] = 50
    assert gb.NeighborsClassifier().fit(X, y).input_.conform(hot) is hot


def test_white_is_the_highest_count_of_a_dim_camera(few):
    record = gb.PCA(2).fit((4000 * few[0]).astype(np.uint16)).input_
    assert (record.black, record.white) == (0, 4000)
