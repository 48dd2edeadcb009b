"""Gaussian mixtures, PCA and LDA"""

import warnings

import numpy as np
from sklearn import decomposition, discriminant_analysis, mixture
from sklearn.exceptions import ConvergenceWarning

import gmdbook as gb
from benchmarks.harness import Row, after_blas, benchmark, best_time, peak_megabytes

_STEPS = 10


def _shifted_usps(count):
    """`count` of the shifted USPS images on their 18×18 canvas, and their labels."""
    X, y, _, _ = gb.datasets.arrays("usps")
    padded = np.pad(X, ((0, 0), (1, 1), (1, 1)), constant_values=X.min())
    chosen = np.random.default_rng(0).permutation(9 * len(y))[:count]
    return gb.Shifts(1)(padded).reshape(9 * len(y), -1)[chosen], np.tile(y, 9)[chosen]


def _peer(work, repeats=3):
    return {"scikit-learn": after_blas(best_time(work, repeats))}


def _beside_scikit_learn(name, X, count, covariance, leads, pooled=False):
    """Time the same EM steps from random samples, and then scoring."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    kind = "tied" if pooled else covariance
    shared = {"max_iter": _STEPS, "tol": 0, "random_state": 0}
    floor = 1e-3 * float(X.var(axis=0).mean())
    ours = gb.GaussianMixture(count, covariance, pooled, "random", variance_floor=1e-3, **shared)
    peer = mixture.GaussianMixture(
        count, covariance_type=kind, init_params="random_from_data", reg_covar=floor, **shared
    )
    work = f"{count:,} {kind} Gaussians, {len(X):,} {name}"
    # The peer's best of three, where that takes only seconds.
    peers = _peer(lambda: peer.fit(X), 3 if count <= 128 and kind == "diag" else 1)
    yield Row(f"{_STEPS} EM steps, {work}", best_time(lambda: ours.fit(X)), None, peers, leads[0])
    peers = _peer(lambda: peer.score_samples(X))
    yield Row(f"scoring, {work}", best_time(lambda: ours.score_samples(X)), None, peers, leads[1])


@benchmark
def diagonal():
    pixels, y = _shifted_usps(20_000)
    features = gb.LDA(39, 4, shrinkage=1.0).fit_transform(pixels, y)
    for count in (128, 1024):
        yield from _beside_scikit_learn("× 39 LDA features", features, count, "diag", (6, 3))
    middles = pixels.reshape(-1, 18, 18)[:, 1:-1, 1:-1].reshape(-1, 256)
    yield from _beside_scikit_learn("× 256 pixels", middles, 128, "diag", (4, 3))


@benchmark
def overlapping():
    """Noise has no clusters, so few responsibilities are negligible: the worst case."""
    for dimensions, lead in ((39, 4), (256, 2)):
        noise = np.random.default_rng(0).standard_normal((20_000, dimensions), np.float32)
        yield from _beside_scikit_learn(f"× {dimensions} noise", noise, 128, "diag", (lead, 3))


@benchmark
def full():
    pixels, y = _shifted_usps(10_000)
    features = gb.LDA(39, 4, shrinkage=1.0).fit_transform(pixels, y)
    for pooled in (False, True):
        yield from _beside_scikit_learn("× 39 LDA features", features, 32, "full", (1, 1), pooled)
    yield from _beside_scikit_learn("× 324 pixels", pixels, 4, "full", (1, 1))


@benchmark
def thesis_systems():
    X, y, X_test, y_test = gb.datasets.arrays("usps")
    lda = gb.LDA(39, pseudoclasses=4)
    model = gb.VirtualData(gb.MixtureClassifier(1024, projection=lda, variance_floor=0.5))
    seconds = best_time(lambda: model.fit(X, y).score(X_test, y_test), 2)
    yield Row("LDA-39, 9-9, 10,000 densities: USPS images to error rate", seconds, target=25)

    features = model.classifier_.projection_.transform(gb.Shifts(1)(X).reshape(9 * len(y), -1))
    discriminative = gb.MixtureClassifier(8, training="mmi", mmi_iter=50)
    seconds = best_time(lambda: discriminative.fit(features, np.tile(y, 9)), 2)
    yield Row("EM and 50 MMI steps, 80 densities, 65,619 × 39", seconds, target=10)


@benchmark
def million_samples():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1_000_000, 39), np.float32)
    X += 2 * rng.standard_normal((1000, 39), np.float32)[rng.integers(1000, size=len(X))]
    model = gb.GaussianMixture(1024, pooled=False, init="random", max_iter=2)
    model.fit(X[:5000]).score(X[:5000])
    before = peak_megabytes(reset=True)
    seconds = best_time(lambda: model.fit(X).score(X), 1)
    work = "2 EM steps and scoring, 1,024 Gaussians, a million × 39"
    yield Row(work, seconds, megabytes=peak_megabytes() - before, target_megabytes=500)


@benchmark
def projections():
    X, y = _shifted_usps(60_000)
    peers = _peer(lambda: decomposition.PCA(40).fit_transform(X))
    yield Row("PCA-40 of 60,000 × 324", best_time(lambda: gb.PCA(40).fit_transform(X)), peers=peers)
    peer = discriminant_analysis.LinearDiscriminantAnalysis(solver="eigen", shrinkage=0.5)
    peers = _peer(lambda: peer.fit_transform(X, y), 2)
    ours = best_time(lambda: gb.LDA(shrinkage=1.0).fit_transform(X, y))
    yield Row("LDA of 60,000 × 324", ours, peers=peers)
