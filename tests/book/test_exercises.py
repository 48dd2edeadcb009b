import numpy as np
import pytest

from gmdbook import book


@pytest.mark.parametrize(
    ("answer", "expected", "right"),
    [
        (None, 1, None),
        ((1, ...), (1, 2), None),
        (np.eye(2) + 1e-5, np.eye(2), True),
        (np.eye(2) + 1e-2, np.eye(2), False),
        (2e-9, 1e-9, False),
        (2001, 2000, False),
        (1.0, np.ones(3), False),
        (np.nan, 1.0, False),
        ("seven", 7.0, False),
        (["a", "b"], np.array(["a", "b"]), True),
        ((1, [2, 3]), (1, [2, 4]), False),
        (1, (1, 2), False),
        (3, lambda answer: answer[0] > 0, False),
    ],
)
def test_an_answer_gets_its_verdict_and_never_an_exception(answer, expected, right):
    assert book.check_answer(answer, expected).right is right


def test_a_hint_stays_text():
    assert "a &lt; b" in book.check_answer(1, 2, hint="a < b")._repr_html_()
