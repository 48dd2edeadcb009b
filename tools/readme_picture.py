"""Draw docs/explanation.png, the README's picture, from the embedded sample."""

from pathlib import Path

import gmdbook as gb

X, y, X_test, _ = gb.datasets.arrays("sample")
explanation = gb.InvariantClassifier().fit(X, y).explain(X_test[0])
figure = gb.book.plot_explanation(explanation, n_classes=3)
figure.savefig(Path(__file__).parents[1] / "docs" / "explanation.png")
