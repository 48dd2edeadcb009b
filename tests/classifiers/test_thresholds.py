import numpy as np
import pytest

import gmdbook as gb


def drawn(rng, count, overconfidence=1.0):
    doubt = rng.beta(0.15, 2, count) / 2
    return 1 - doubt / overconfidence, rng.random(count) > doubt, doubt


@pytest.mark.parametrize("overconfidence", [0.5, 1, 3])
def test_the_guarantee_holds_however_the_confidences_are_calibrated(overconfidence):
    rng = np.random.default_rng(0)
    confidence, _, doubt = drawn(rng, 50_000, overconfidence)
    errors, shares = [], []
    for _ in range(100):
        try:
            found = gb.confidence_threshold(*drawn(rng, 600, overconfidence)[:2], target_error=2)
        except gb.GmdbookError:
            continue
        errors.append(doubt[confidence >= found.confidence].mean())
        shares.append(found.accepted / found.total)
    assert np.sum(np.array(errors) > 0.02) <= 8
    assert len(errors) >= 85
    assert np.median(shares) > 0.7


def test_too_few_images_are_said_to_be_too_few():
    with pytest.raises(gb.GmdbookError, match=r"at least 149 .* ask for 3%"):
        gb.confidence_threshold(np.ones(148), np.ones(148), 2)
    assert gb.confidence_threshold(np.ones(149), np.ones(149), 2) == (1, 149, 0, 149)


def test_images_that_fail_together_count_as_one():
    correct, groups = np.arange(600) >= 4, np.arange(600) // 4
    assert gb.confidence_threshold(np.ones(600), correct, 2).accepted == 600
    with pytest.raises(gb.GmdbookError, match="cannot support"):
        gb.confidence_threshold(np.ones(600), correct, 2, groups)
    assert gb.confidence_threshold(np.ones(600), np.arange(600) % 150 > 0, 2, groups).errors == 4
