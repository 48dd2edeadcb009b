"""Write a small model file of every estimator, and what each answers, for later releases to load.

Run ``python tests/saved/make.py``. Files that exist are kept: they are the promise.
"""

from pathlib import Path

import numpy as np
from sklearn.pipeline import make_pipeline

import gmdbook as gb
from gmdbook.storage import FORMAT_VERSION

#: These hold only the name of their weights. Their own tests save them, with a tiny network.
NEED_A_NETWORK = {"PretrainedFeatures"}


def estimators():
    features = gb.features
    nearest = gb.NeighborsClassifier
    return {
        "neighbors": nearest(gb.Tangent(side="both"), n_neighbors=3),
        "finite-tangents": nearest(gb.Tangent(tangents=gb.FiniteTangents())),
        "cosine": nearest(gb.Cosine()),
        "shift-manifold": nearest(gb.ShiftManifold()),
        "distortion": nearest(gb.Distortion(r=1.5, context=1, gradients=True)),
        "shortlist": nearest(gb.Distortion(context=1, gradients=True), 2, candidates=2),
        "kernel-density": gb.KernelDensityClassifier(gb.Tangent(), projection=gb.PCA(8)),
        "virtual-data": gb.VirtualData(
            gb.KernelDensityClassifier(),
            [gb.Shifts(1), gb.Rotations()],
            [gb.Scalings(), gb.Thickness()],
        ),
        "combination": gb.Combination([nearest(), gb.KernelDensityClassifier()]),
        "invariant": gb.InvariantClassifier(),
        "variable-width": gb.VariableWidthClassifier(),
        "mixture-classifier": gb.MixtureClassifier(2, distance=gb.Tangent()),
        "mixture-mmi": gb.MixtureClassifier(2, training="mmi", projection=gb.LDA(2)),
        "mixture-full": gb.MixtureClassifier(2, "full", "class", projection=gb.PCA(4)),
        "gaussian-mixture": gb.GaussianMixture(2),
        "svdd": gb.SVDD(),
        "anomaly": gb.AnomalyDetector(radius=np.inf, size=32),
        "memory": gb.AssociativeMemoryClassifier(gb.Tangent(), n_components=12),
        "pipeline": make_pipeline(features.GradientOrientations(), gb.PCA(8), nearest()),
        **{
            kind.__name__: kind()
            for kind in (getattr(features, name) for name in features.__all__)
            if isinstance(kind, type) and kind.__name__ not in NEED_A_NETWORK
        },
    }


def answer(model, images):
    """What `model` makes of `images`, as numbers."""
    if hasattr(model, "detect"):
        found = model.detect(np.pad(np.hstack(np.pad(images[:2], [(0, 0), (0, 0), (4, 4)])), 8))
        return found.drop_vars("label").to_dataarray().values
    methods = ("predict_proba", "transform", "score_samples")
    return next(getattr(model, name) for name in methods if hasattr(model, name))(images)


def fitted_models():
    """Yield a name, a fitted model, and images that it has not seen."""
    X, y, X_test, y_test = gb.datasets.arrays("sample", size=12)
    kept, images = np.flatnonzero(y < 3)[:24], X_test[y_test < 3][:4]
    labels = np.array(["007", "one", "two"])[y[kept]]
    for name, estimator in estimators().items():
        # This one keeps thousands of features for each image.
        count = 6 if name == "invariant" else len(kept)
        yield name.lower(), estimator.fit(X[kept[:count]], labels[:count]), images
    nearest = gb.NeighborsClassifier().fit(X[kept], labels)
    yield "detector-strokes", gb.Detector(nearest, handicap="strokes"), images
    yield "detector-windows", gb.Detector(nearest, (12, 14), handicap="local"), images
    scene, marks = next(gb.detection.make_scenes(X[kept], labels, 1, (30, 60), 4))
    yield "marked-detector", gb.MarkedDetector(0.01, complete=True).fit(scene, marks), images
    mixture = gb.MixtureClassifier(2).fit(X[kept], labels)
    yield "joint-search", gb.detection.JointSearch(mixture), images
    tangents = gb.LocalTangents(X[kept], labels, n_tangents=3, n_neighbors=6)
    local = gb.NeighborsClassifier(gb.Tangent(tangents=tangents), n_neighbors=3)
    yield "local-tangents", local.fit(X[kept], labels), images


def main():
    folder = Path(__file__).parent / f"format-{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    for name, model, images in fitted_models():
        if not (folder / f"{name}.nc").exists():
            np.savez_compressed(folder / f"{name}.npz", images=images, answer=answer(model, images))
            gb.save(model, folder / f"{name}.nc")
            print(name, (folder / f"{name}.nc").stat().st_size // 1000, "kB")


if __name__ == "__main__":
    main()
