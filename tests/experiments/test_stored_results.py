"""What a referee would ask of the stored results."""

from pathlib import Path

import pandas as pd
import pytest

import gmdbook as gb
from gmdbook.experiments import (
    Cell,
    Recipe,
    load_predictions,
    load_result,
    reproduce,
    result_names,
    result_table,
)
from gmdbook.experiments.recipes import validation
from gmdbook.experiments.recipes.invariant import PEERS
from gmdbook.experiments.recipes.settings import CHOSEN

VALIDATIONS = validation.pixels, validation.lda, validation.parzen
#: Settings of ours, as they appear in an estimator's text.
DEPARTURES = "temperature=|weights=|rule='likelihood'|step_constant=|'spherical'|'contrast'|gamma="


def test_the_frozen_settings_are_those_that_the_validation_chose():
    cells = pd.concat([result_table(recipe.name) for recipe in VALIDATIONS], ignore_index=True)
    best = cells.loc[cells.groupby("setting")["value"].idxmin()]
    chosen = dict(zip(best["setting"], best["tried"], strict=True))
    assert chosen == {setting: str(value) for setting, value in CHOSEN.items()}


def test_the_validation_gets_no_test_image(monkeypatch):
    X, y, _, _ = gb.datasets.arrays("sample")
    monkeypatch.setattr(gb.datasets, "arrays", lambda name: (X[:90], y[:90], None, None))
    assert len(list(validation.kernel_floors())) == 6


@pytest.mark.parametrize("name", result_names())
def test_no_method_of_ours_stands_beside_a_published_figure(name):
    cells = result_table(name).dropna(subset="published")
    assert not cells["extension"].any()
    assert not cells["settings"].str.contains(DEPARTURES).any()


def test_an_extension_is_stored_and_marked_and_takes_no_published_figure(tmp_path):
    recipe = Recipe("two", "Two methods")

    @recipe.step(approach=["theirs", "ours"])
    def either(approach):
        return Cell(1.0, extension=True) if approach == "ours" else Cell(2.0, published=2.5)

    reproduce(recipe, tmp_path)
    assert load_result("two", tmp_path).extension.values.tolist() == [False, True]
    *_, theirs, ours = (tmp_path / "results.md").read_text("utf-8").splitlines()
    assert "our extension" in ours and "our extension" not in theirs
    with pytest.raises(gb.GmdbookError, match="no published figure"):
        Cell(1.0, published=2.5, extension=True)


def readme_table(heading):
    text = (Path(__file__).parents[2] / "README.md").read_text("utf-8")
    lines = text[text.index(f"| {heading} |") :].partition("\n\n")[0].splitlines()[2:]
    return [[cell.strip() for cell in line.split("|")[2:-1]] for line in lines]


def wins(task, model, sign):
    """For each peer, whether the paired test finds our error lower (-1) or higher (+1)."""
    found = load_result("versus-peers").value.sel(task=task, model=model).dropna("peer")
    sure = found.sel(measure="p") < 0.05
    return (sure & (sign * found.sel(measure="difference") > 0)).to_series()


def assert_shows(cell, error, bold):
    digits = len(cell.strip("*").partition(".")[2])
    assert cell == ("**{}**" if bold else "{}").format(f"{error:.{digits}f}")


def test_the_readmes_folders_are_the_stored_ones_and_bold_only_by_a_paired_test():
    for folder, row in zip(
        ["white-cells", "leaves", "eurosat", "traffic-signs", "steel", "cifar10"],
        readme_table("600 images to learn from"),
        strict=True,
    ):
        default, network, probe = (
            load_result(f"users-folders{name}").value.sel(folder=folder)
            for name in ("", "-network", "-probe")
        )
        assert_shows(row[0], default.sel(images="all").item(), wins(folder, "default", -1).all())
        assert_shows(row[1], network.item(), wins(folder, "with the network", -1).all())
        assert_shows(row[2], probe.item(), wins(folder, "default", 1).all())


def test_a_coordinate_may_be_called_folder():
    answers = load_predictions("users-folders-probe", folder="leaves")
    shown = gb.book.results.stored("users-folders-probe", folder="leaves")
    assert shown == pytest.approx(answers.error.item(), abs=1e-3)


def test_the_readmes_grey_tasks_are_the_stored_ones_and_bold_only_by_a_paired_test():
    table = gb.book.comparisons.peer_errors()
    for (task, errors), row in zip(table.iterrows(), readme_table("Grey task"), strict=True):
        assert_shows(row[0], errors["InvariantClassifier"], wins(task, "default", -1).all())
        for cell, peer in zip(row[1:], PEERS, strict=True):
            assert_shows(cell, errors[peer], wins(task, "default", 1)[peer])
