"""Browsing a classifier's mistakes, each with its explanation."""

from typing import Any

import numpy as np
import xarray as xr

import gmdbook as gb
from gmdbook.book.corpora import Corpus
from gmdbook.book.panel import Panel, slider
from gmdbook.plots.explanations import ExplanationView


def mistakes_panel(data: Corpus, classifier: Any = None) -> Panel:
    """Browse the test images that a fitted `classifier` gets wrong, and its closest calls."""
    if classifier is None:
        classifier = gb.KernelDensityClassifier(gb.Tangent()).fit(data.X_train, data.y_train)
    images = data.named_test_images
    posteriors = classifier.predict_proba(images)
    # A classifier that learned from a folder has its labels as text.
    wrong = classifier.classes_[posteriors.argmax(axis=1)].astype(str) != data.y_test.astype(str)
    order = np.lexsort((posteriors.max(axis=1), ~wrong))[: max(wrong.sum(), 10)]
    view = ExplanationView(classifier.explain(images[0]))

    def compute(mistake: int) -> tuple[xr.Dataset, str]:
        index = order[mistake - 1]
        verdict = "true class" if wrong[index] else "right, but close"
        file = f"{images.file.values[index]}\n" if "file" in images.coords else ""
        return classifier.explain(images[index]), f"{file}{verdict}: {data.y_test[index]}"

    controls = {"mistake": slider(1, 1, len(order))}
    return Panel(view.figure, controls, compute, lambda result: view.show(*result))
