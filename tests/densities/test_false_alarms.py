"""Thresholds at a stated rate of false alarms, and the SVDD's use of them."""

import numpy as np
import pytest

import gmdbook as gb
from gmdbook.densities.false_alarms import alarm_threshold, out_of_reach


@pytest.mark.parametrize(("count", "rate"), [(10, 0.05), (30, 0.05), (200, 0.05), (50, 0.005)])
def test_new_values_pass_the_threshold_at_about_the_rate(count, rate):
    sets = np.random.default_rng(0).gumbel(size=(300, count))
    thresholds = [min(alarm_threshold(each, rate), out_of_reach(each, rate)) for each in sets]
    assert 0.5 * rate < np.mean(1 - np.exp(-np.exp(-np.array(thresholds)))) < 1.6 * rate


@pytest.mark.parametrize("rate", ["auto", 0.2])
def test_the_svdd_accepts_new_ordinary_images_at_the_rate(rate):
    X, wanted = np.random.default_rng(0).normal(size=(2200, 60)), 0.05 if rate == "auto" else rate
    model = gb.SVDD(false_alarms=rate).fit(X[:200])
    assert 0.4 * wanted < np.mean(model.predict(X[200:]) == -1) < 1.6 * wanted
    assert np.mean(model.predict(2 * X[200:]) == -1) > 0.99


def test_the_papers_sphere_stays_for_those_who_set_it():
    X = np.random.default_rng(0).normal(size=(400, 60))
    sphere = gb.SVDD(false_alarms=None).fit(X[:100])
    assert np.mean(sphere.predict(X[100:]) == -1) > 0.2
    assert gb.SVDD(q=sphere.q_).fit(X[:100]).offset_ == sphere.offset_
    assert gb.SVDD(q=sphere.q_, false_alarms=0.05).fit(X[:100]).offset_ < sphere.offset_


def test_the_svdd_holds_out_whole_groups():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 60)).repeat(5, axis=0) + rng.normal(0, 0.05, (200, 60))
    model = gb.SVDD().fit(X, groups=np.arange(200) // 5)
    assert np.mean(model.predict(rng.normal(size=(1000, 60))) == -1) < 0.12
