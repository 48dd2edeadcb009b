"""The SVDD and its associative memory."""

from functools import partial

from sklearn.svm import OneClassSVM

import gmdbook as gb
from benchmarks.harness import Row, benchmark, best_time, peak_megabytes


def _fit_and_score(model, X, X_test):
    return model.fit(X).decision_function(X_test)


@benchmark
def sphere():
    X, _, X_test, _ = gb.datasets.arrays("usps")
    X, X_test = X.reshape(len(X), -1), X_test.reshape(len(X_test), -1)
    usual = gb.SVDD().fit(X).q_
    cases = {
        "C = 1": (usual, 1.0),
        "10% outside": (usual, 10 / len(X)),
        "50% outside": (usual, 2 / len(X)),
        "C = 1, q four times the usual": (4 * usual, 1.0),
        "C = 1, q 32 times the usual": (32 * usual, 1.0),
    }
    for name, (q, C) in cases.items():
        # libsvm's tolerance is absolute. This one allows it ten times the relative error of ours.
        tol = 1e-3 * min(1, gb.SVDD(q=q, C=C).fit(X).offset_ / 2 / C)
        theirs = OneClassSVM(gamma=q, nu=1 / (len(X) * C), tol=tol)
        yield Row(
            f"SVDD fit and score, USPS, {name}",
            best_time(partial(_fit_and_score, gb.SVDD(q=q, C=C), X, X_test)),
            peers={"OneClassSVM": best_time(partial(_fit_and_score, theirs, X, X_test), 1)},
            lead=2,
        )


@benchmark
def memory():
    X, y, X_test, _ = gb.datasets.arrays("usps")
    for name, distance, target in (
        ("tangent", gb.Tangent(), 20),
        ("Euclidean", gb.Euclidean(), None),
    ):
        model = gb.AssociativeMemoryClassifier(distance)
        seconds = best_time(lambda model=model: model.fit(X, y).predict(X_test), 2)
        yield Row(f"{name} memory, fit and predict, USPS", seconds, target=target)
        yield Row(f"{name} memory, recall, USPS", best_time(partial(model.recall, X_test)))
        one = best_time(partial(model.predict, X_test[:1]))
        yield Row(f"{name} memory, predict one image", one)


@benchmark
def large_sphere():
    X = gb.datasets.arrays("mnist")[0]
    gb.SVDD().fit(X[:100])
    before = peak_megabytes(reset=True)
    seconds = best_time(partial(gb.SVDD(C=20 / len(X)).fit, X), 1)
    yield Row(
        "SVDD fit, MNIST, 5% outside (the kernel matrix would be 14 GB)",
        seconds,
        megabytes=peak_megabytes() - before,
        target_megabytes=1000,
    )
