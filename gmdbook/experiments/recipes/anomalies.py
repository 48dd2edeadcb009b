"""Finding defects after learning from good images alone, on three kinds of part."""

from collections.abc import Iterator

from gmdbook.anomaly.detector import AnomalyDetector
from gmdbook.datasets.sources import PARTS, locate
from gmdbook.evaluation.anomalies import evaluate_anomalies
from gmdbook.experiments.declaration import Cell, Recipe
from gmdbook.io.inspection import GOOD

_METHOD = (
    "The same defaults serve all three folders, with the training images' groups where there are "
    "any. AUC is the area under the ROC curve, over images or over all their pixels. The threshold "
    "is set for 5% false alarms. The settings were chosen on defects simulated in training images."
)

plain = Recipe("anomalies", "Defects, learned from good images", tuple(PARTS), note=_METHOD)
with_network = Recipe(
    "anomalies-pretrained",
    "Defects, learned from good images with DINOv2-small",
    tuple(PARTS),
    note="As `anomalies`, with `pretrained='facebook/dinov2-small'`.",
)


@plain.step(corpus=PARTS)
def default(corpus: str) -> Iterator[Cell]:
    return _cells(AnomalyDetector(), corpus)


@with_network.step(corpus=PARTS)
def pretrained(corpus: str) -> Iterator[Cell]:
    return _cells(AnomalyDetector(pretrained="facebook/dinov2-small"), corpus)


def _cells(model: AnomalyDetector, corpus: str) -> Iterator[Cell]:
    folder = locate(corpus)[0]
    column = "group" if (folder / "groups.csv").exists() else None
    result = evaluate_anomalies(model, folder, column)
    good, flagged = result.kind.values == GOOD, result.flagged.values
    for what in ("image", "pixel"):
        yield Cell(result[f"{what}_auc"].item(), "AUC", settings=model).at(measure=f"{what}s")
    for measure, own in (("false alarms", flagged[good]), ("defects found", flagged[~good])):
        yield Cell.of_counts(int(own.sum()), own.size, "% flagged", settings=model).at(
            measure=measure
        )
