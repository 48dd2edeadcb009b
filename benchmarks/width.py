"""Every estimator, distance and feature across sizes, on images that nothing was tuned on."""

import functools
import warnings

import numpy as np
from scipy import ndimage
from sklearn import decomposition, discriminant_analysis, metrics, mixture, neighbors, svm
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline, make_pipeline

import gmdbook as gb
from benchmarks.harness import Row, after_blas, benchmark, best_time, peak_megabytes

#: Image shape, classes, and how many times the usual number of images.
CASES = {
    "usual": ((28, 28), 10, 1),
    "10× the images": ((28, 28), 10, 10),
    "8×8": ((8, 8), 10, 1),
    "64×48": ((64, 48), 10, 1),
    "128×128": ((128, 128), 10, 1),
    "2 classes": ((28, 28), 2, 1),
    "200 classes": ((28, 28), 200, 1),
}
#: A peer is not run on more pixels than this if its time grows faster than their number.
SLOW_PEER_PIXELS = 10_000_000


@functools.cache
def blots(shape, n_classes, times):
    """Ink blots, one shape a class, each image bent and moved: X, y, X_test."""
    rng, count = np.random.default_rng(0), 2500 * times
    shapes = ndimage.gaussian_filter(rng.normal(size=(n_classes, 64, 64)), (0, 4, 4))
    window = np.hypot(*np.mgrid[-1:1:64j, -1:1:64j]) ** 4
    shapes = np.clip(shapes / shapes.std() * 3 - 8 * window, 0, 1)
    labels, images = np.arange(count) % n_classes, np.empty((count, *shape), np.float32)
    for image, label in zip(images, labels, strict=True):
        matrix = (np.eye(2) + rng.normal(0, 0.13, (2, 2))) * 64 / np.array(shape)
        offset = 32 + rng.normal(0, 3, 2) - matrix @ shape / 2
        ndimage.affine_transform(shapes[label], matrix, offset, shape, image, order=1)
    images += 0.05 * rng.standard_normal(images.shape, np.float32)
    return images[: 2000 * times], labels[: 2000 * times], images[2000 * times :]


def timed(work):
    """The time of `work`; quick work is repeated, as its first runs are mostly noise."""
    seconds = best_time(work, 1)
    repeats = int(np.clip(0.2 / seconds, 3, 100))
    return min(seconds, best_time(work, repeats)) if seconds < 0.3 else seconds


def rows(name, model, method, peer=None, slow_peer=False, by_class=True):
    """Fit `model` and call `method` on the test images, in each case."""

    def job(estimator, X, y, X_test):
        return getattr(estimator.fit(X, y), method)(X_test)

    X, y, X_test = blots(*CASES["usual"])
    job(model, X[:1200], y[:1200], X_test[:50])
    for case, settings in CASES.items():
        if "classes" in case and not by_class:
            continue
        X, y, X_test = blots(*settings)
        # A pipeline starts with features of images, and the other peers take flat rows.
        shape = X.shape[1:] if isinstance(peer, Pipeline) else (X[0].size,)
        flat, ours = (X.reshape(-1, *shape), y, X_test.reshape(-1, *shape)), clone(model)
        held = peak_megabytes(reset=True)
        seconds = timed(functools.partial(job, ours, X, y, X_test))
        megabytes, peers = peak_megabytes() - held, {}
        if peer is not None and not (slow_peer and X.size > SLOW_PEER_PIXELS):
            peers[type(peer).__name__] = after_blas(timed(functools.partial(job, peer, *flat)))
        yield Row(name, seconds, peers=peers, megabytes=megabytes, case=case)
        if case == "usual":
            one = timed(functools.partial(getattr(ours, method), X_test[:1]))
            for label in peers:
                theirs = timed(functools.partial(getattr(peer, method), flat[2][:1]))
                peers = {label: after_blas(theirs)}
            yield Row(name, one, peers=peers, case="one image")


class Pairwise:
    """500 × 200 distances (ten times both for the large case), in the form that `rows` takes."""

    def __init__(self, distance):
        self.distance = distance

    def __sklearn_clone__(self):
        return Pairwise(self.distance)

    def fit(self, X, y):
        self.references = X[: len(X) // 10]
        return self

    def measure(self, X):
        return self.distance(X, self.references)


@benchmark
def distances():
    euclidean = functools.partial(metrics.pairwise.euclidean_distances, squared=True)
    peers = {gb.Euclidean(): euclidean, gb.Cosine(): metrics.pairwise.cosine_distances}
    for distance in (
        *peers,
        gb.Euclidean(0.1),
        gb.Tangent(),
        gb.Tangent("both"),
        gb.Distortion(),
        gb.Distortion(2, context=1, gradients=True),
        gb.ShiftManifold(),
    ):
        peer = Pairwise(peers[distance]) if distance in peers else None
        name = f"`{distance}`, test images × a tenth of the others"
        yield from rows(name, Pairwise(distance), "measure", peer, by_class=False)


@benchmark
def classifiers():
    brute = neighbors.KNeighborsClassifier(1, algorithm="brute")
    shortlisted = gb.KernelDensityClassifier(gb.Tangent("both"), candidates=200)
    for model, peer in (
        (gb.NeighborsClassifier(), brute),
        (gb.NeighborsClassifier(gb.Tangent()), None),
        (gb.NeighborsClassifier(gb.Distortion(2, context=1, gradients=True), candidates=50), None),
        (gb.KernelDensityClassifier(), None),
        (gb.VirtualData(shortlisted), None),
        (gb.MixtureClassifier(), None),
        (gb.MixtureClassifier(training="mmi"), None),
        (gb.AssociativeMemoryClassifier(), None),
        (gb.InvariantClassifier(), make_pipeline(gb.features.GradientOrientations(), svm.SVC())),
    ):
        name = f"`{' '.join(repr(model).split())}`"
        yield from rows(name, model, "predict", peer)


@benchmark
def densities():
    warnings.simplefilter("ignore", ConvergenceWarning)
    options = {"max_iter": 20, "tol": 0}
    ours = gb.GaussianMixture(32, pooled=False, init="random", **options)
    theirs = mixture.GaussianMixture(
        32, covariance_type="diag", init_params="random_from_data", reg_covar=1e-3, **options
    )
    yield from rows(
        "`GaussianMixture(32)`, 20 steps", ours, "score_samples", theirs, by_class=False
    )
    one_class = svm.OneClassSVM(nu=0.1)
    yield from rows("`SVDD()`", gb.SVDD(), "decision_function", one_class, True, by_class=False)


@benchmark
def features():
    linear = discriminant_analysis.LinearDiscriminantAnalysis()
    yield from rows("`PCA(40)`", gb.PCA(40), "transform", decomposition.PCA(40), by_class=False)
    for ours in (gb.LDA(shrinkage=1), gb.LDA()):
        yield from rows(f"`{ours}`", ours, "transform", linear, slow_peer=True)
    # A pretrained network would take hours at these sizes. The benchmarks of folders time it.
    for name in sorted(set(gb.features.__all__) - {"PCA", "LDA", "PretrainedFeatures"}):
        yield from rows(f"`{name}()`", getattr(gb.features, name)(), "transform", by_class=False)
