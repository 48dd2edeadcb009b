import numpy as np
import pandas as pd
import pytest

import gmdbook as gb

X = np.array([[0], [1], [8], [9]])


@pytest.mark.parametrize(
    "y",
    [
        np.array([3, 3, 7, 7], object),
        np.array([True, True, False, False], object),
        np.array([1.0, 1.0, 2.0, 2.0], object),
        np.array([b"a", b"a", b"b", b"b"]),
        pd.Series(["a", "a", "b", "b"], dtype="category"),
        pd.Series([3, 3, 7, 7], dtype="Int64"),
    ],
)
def test_labels_of_any_type_come_back_and_are_scored(y):
    model = gb.NeighborsClassifier().fit(X, y)
    assert model.predict(X).tolist() == list(y)
    assert model.score(X[[0, 2, 2, 3]], y, sample_weight=[1, 2, 1, 1]) == 0.6
    assert gb.evaluation.leave_one_out(model, X, y).errors == 0


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (["a", "a", "b", np.nan], "missing"),
        (["1", 1, "b", "b"], "mixes"),
        ([0, 0, 1, None], "missing"),
        (np.array([0, 0, 1, np.nan], object), "NaN"),
        (np.ma.masked_equal([0, 0, 1, 2], 2), "gap"),
        (np.array(["2020", "2020", "2021", "NaT"], "M8[D]"), "gap"),
        ([0.5, 0.5, 1.5, 1.5], "as text"),
        (np.eye(4), "one label per sample"),
        (3, "one label per sample"),
    ],
)
def test_a_missing_or_odd_label_never_becomes_a_class(y, cause):
    with pytest.raises(gb.GmdbookError, match=cause):
        gb.NeighborsClassifier().fit(X, y)


def test_text_is_not_scored_against_numbers():
    with pytest.raises(gb.GmdbookError, match="like '0'"):
        gb.NeighborsClassifier().fit(X, [0, 0, 1, 1]).score(X, list("0011"))
