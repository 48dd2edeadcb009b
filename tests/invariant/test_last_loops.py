import gc

import numpy as np
import pytest
from numba.core.dispatcher import Dispatcher

import gmdbook as gb
from gmdbook.invariant.last_loops import call_last_loops


def signatures():
    loops = [each for each in gc.get_objects() if issubclass(type(each), Dispatcher)]
    return {(loop, signature) for loop in loops for signature in loop.signatures}


@pytest.mark.parametrize("colour", [False, True])
def test_they_are_compiled_for_just_the_types_that_a_fit_uses(colour):
    images = np.random.default_rng(0).random((24, 24, 24, 3), np.float32)
    X, y, _, _ = gb.datasets.arrays("sample")
    gb.InvariantClassifier().fit(images, np.arange(24) % 2)
    gb.InvariantClassifier().fit(X[:60], y[:60])
    before = signatures()
    call_last_loops(colour)
    assert before and signatures() == before
