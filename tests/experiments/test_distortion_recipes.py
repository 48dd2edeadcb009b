"""The recipes' methods on the real corpora."""

import pytest

from gmdbook.experiments.recipes import distorted_digits, radiographs

pytestmark = pytest.mark.corpus


def test_the_best_thesis_distance_cuts_the_error_on_radiographs():
    plain = radiographs.leave_one_out_cell("Mahalanobis", "no")
    best = radiographs.leave_one_out_cell("distorted tangent, two-sided", "yes")
    assert best.value <= 0.6 * plain.value


def test_gradient_context_on_radiographs():
    assert next(radiographs.by_protocol("gradient context")).value <= 6.5


def test_gradient_context_on_usps():
    assert distorted_digits.on_usps("gradient context").value <= 2.6
