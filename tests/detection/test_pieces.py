import itertools

import naive
import numpy as np
import pytest

from gmdbook.detection.grouping import Limits, best_partition, candidate_groups
from gmdbook.detection.pieces import Pieces
from gmdbook.detection.slicing import _cheapest_paths
from gmdbook.detection.tuning import StrokeTuning


@pytest.mark.parametrize("blur", [1, 2.5])
@pytest.mark.parametrize("box", [(0, 0, 9, 11), (-2.3, 1.6, 17, 14.5), (2.2, 3.1, 4, 5)])
def test_a_group_is_painted_without_the_other_pieces(box, blur):
    images = np.random.default_rng(0).random((3, 9, 11), np.float32)
    painted = Pieces.of_images(images, StrokeTuning()).paint(
        np.array([[2, 0, -1]]), np.array([box]), (6, 7), np.array([blur])
    )
    expected = naive.blurred_box(images[0] + images[2], box, (6, 7), blur)
    np.testing.assert_allclose(painted[0], expected, atol=1e-5)


def test_cuts_cross_the_least_ink():
    image = np.random.default_rng(0).random((6, 5), np.float32)
    paths, costs = _cheapest_paths(image, 0.15)
    expected = [naive.cheapest_path(image, col, 0.15) for col in range(5)]
    np.testing.assert_allclose(costs, [cost for cost, _ in expected], rtol=1e-5)
    assert paths.tolist() == [path for _, path in expected]


def test_groups_keep_to_their_limits_and_take_in_what_they_surround():
    cells = np.array([[0, 0, 10, 2], [4, 3, 5, 4], [0, 5, 10, 7], [0, 14, 10, 16]], float)
    limits = Limits(strokes=3, gap=0.3, width=1, side=20, tuning=StrokeTuning())
    groups = candidate_groups(cells, np.arange(4), limits)
    found = {tuple(sorted(group[group >= 0].tolist())) for group in groups}
    assert found == {(0,), (1,), (2,), (3,), (0, 1), (1, 2), (0, 1, 2)}


@pytest.mark.parametrize("seed", range(5))
def test_the_partition_is_the_best_one(seed):
    rng = np.random.default_rng(seed)
    sets = [[n] for n in range(5)] + [rng.permutation(5)[: 2 + n % 2].tolist() for n in range(6)]
    groups = np.array([each + [-1] * (3 - len(each)) for each in sets])
    gains = rng.normal(0.5, 1, len(sets)) * list(map(len, sets))

    def gain(chosen):
        pieces = [piece for n in chosen for piece in sets[n]]
        return gains[list(chosen)].sum() if len(set(pieces)) == len(pieces) else -np.inf

    choices = (c for count in range(6) for c in itertools.combinations(range(len(sets)), count))
    assert gain(best_partition(groups, gains)) == pytest.approx(max(map(gain, choices)))
