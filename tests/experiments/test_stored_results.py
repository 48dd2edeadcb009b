"""What a referee would ask of the stored results."""

import pandas as pd
import pytest

import gmdbook as gb
from gmdbook.experiments import Cell, Recipe, load_result, reproduce, result_names, result_table
from gmdbook.experiments.recipes import validation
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
