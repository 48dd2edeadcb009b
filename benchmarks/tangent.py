"""Tangent distance and the search."""

import numba
import numpy as np

import gmdbook as gb
from benchmarks.harness import Row, benchmark, best_time, peak_megabytes


def orthonormal_tangents(images):
    vectors = gb.tangent_vectors(images).values.reshape(len(images), 7, -1)
    return np.ascontiguousarray(np.linalg.qr(vectors.transpose(0, 2, 1)).Q.transpose(0, 2, 1))


@numba.njit(fastmath=True, parallel=True)
def one_sided_loop(X, references, bases):
    """(5.5), pair by pair, as one would write it in C."""
    out = np.empty((len(X), len(references)), np.float32)
    for n in numba.prange(len(X)):
        difference = np.empty(X.shape[1], np.float32)
        for m in range(len(references)):
            distance = np.float32(0)
            for d in range(len(difference)):
                difference[d] = X[n, d] - references[m, d]
                distance += difference[d] ** 2
            for level in range(bases.shape[1]):
                along = np.float32(0)
                for d in range(len(difference)):
                    along += difference[d] * bases[m, level, d]
                distance -= along**2
            out[n, m] = distance
    return out


@numba.njit(fastmath=True, parallel=True)
def two_sided_loop(X, own_bases, references, bases, pairs):
    """(5.4), pair by pair: Gram-Schmidt of one basis against the other."""
    out = np.empty(len(pairs), np.float32)
    for pair in numba.prange(len(pairs)):
        n, m = pairs[pair]
        vectors = np.vstack((own_bases[n], bases[m], (X[n] - references[m]).reshape(1, -1)))
        for level in range(7, 15):
            for earlier in range(level):
                along = np.float32(0)
                for d in range(vectors.shape[1]):
                    along += vectors[level, d] * vectors[earlier, d]
                for d in range(vectors.shape[1]):
                    vectors[level, d] -= along * vectors[earlier, d]
            out[pair] = (vectors[level] ** 2).sum()
            vectors[level] /= np.sqrt(out[pair])
    return out


@benchmark
def distances():
    X, y, X_test, _ = gb.datasets.arrays("usps")
    pairs = np.random.default_rng(0).integers(0, (len(X_test), len(X)), (200_000, 2))
    model = gb.NeighborsClassifier(gb.Tangent()).fit(X, y)
    everything = best_time(lambda: gb.pairwise_distances(X_test, X, gb.Tangent()), 5)
    nearest = best_time(lambda: model.predict(X_test), 5)
    one = best_time(lambda: model.predict(X_test[:1]), 20)
    listed = best_time(lambda: gb.paired_distances(X_test, X, gb.Tangent("both"), pairs), 5)

    own, stored = ((a.reshape(len(a), -1), orthonormal_tangents(a)) for a in (X_test, X))
    loop = {"compiled loop": best_time(lambda: one_sided_loop(own[0], *stored), 2)}
    yield Row("all 2,007 × 7,291 one-sided distances, tangents included", everything, 1.1, loop)
    yield Row("exact tangent 1-NN, predicting the USPS test set", nearest, 0.3)
    loop = {"compiled loop": best_time(lambda: two_sided_loop(*own, *stored, pairs), 2)}
    yield Row("200,000 listed two-sided pairs, tangents included", listed, 0.3, loop)
    yield Row("one image, fitted USPS tangent 1-NN", one, 0.01)


def euclidean_rows(corpus, repeats):
    import faiss
    from sklearn.neighbors import KNeighborsClassifier

    X, y, X_test, _ = gb.datasets.arrays(corpus)
    X, X_test = X.reshape(len(X), -1), X_test.reshape(len(X_test), -1)

    def flat_search():
        index = faiss.IndexFlatL2(X.shape[1])
        index.add(X)
        return y[index.search(X_test, 1)[1]]

    ours = best_time(lambda: gb.NeighborsClassifier().fit(X, y).predict(X_test), 5)
    brute = KNeighborsClassifier(1, algorithm="brute")
    theirs = best_time(lambda: brute.fit(X, y).predict(X_test), repeats)
    work = f"exact Euclidean 1-NN, {corpus.upper()}, fit and predict"
    yield Row(work, ours, peers={"scikit-learn": theirs}, lead=2)
    yield Row("the same", ours, peers={"faiss flat": best_time(flat_search, repeats)}, lead=1)


@benchmark
def euclidean_usps():
    yield from euclidean_rows("usps", 5)


@benchmark
def euclidean_mnist():
    yield from euclidean_rows("mnist", 1)


def best_system(corpus):
    X, y, X_test, _ = gb.datasets.arrays(corpus)
    model = gb.VirtualData(gb.KernelDensityClassifier(gb.Tangent("both"), candidates=200))
    model.fit(X[:300], y[:300]).predict(X_test[:5])
    seconds = best_time(lambda: model.fit(X, y).predict(X_test), 1)
    return f"{corpus.upper()} 9-9 two-sided kernel densities, shortlisted, fit and predict", seconds


@benchmark
def kernels_usps():
    yield Row(*best_system("usps"), 12, megabytes=peak_megabytes())


@benchmark
def kernels_mnist():
    yield Row(*best_system("mnist"), 400, megabytes=peak_megabytes(), target_megabytes=2000)
