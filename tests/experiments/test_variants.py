"""Recipes keep their predictions, take other corpora and distances, and can be drawn."""

import numpy as np
import pytest
from PIL import Image

import gmdbook as gb
from gmdbook.cli import main
from gmdbook.experiments import Recipe, load_predictions, reproduce, result_names
from gmdbook.experiments.recipes.usps_systems import measure
from gmdbook.experiments.variants import parse_distance


@pytest.fixture(scope="module")
def folder(digits, tmp_path_factory):
    root = tmp_path_factory.mktemp("own") / "my digits"
    for n, (image, label) in enumerate(zip(digits[0][:150], digits[1], strict=False)):
        (root / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray((255 * image).astype("u1")).save(root / f"{label}/{n}.png")
    return root


@pytest.fixture
def recipe():
    recipe = Recipe("two", "Two distances", ("usps",), any_distance=True)
    distances = {"plain": gb.Euclidean(), "cosine": gb.Cosine()}
    recipe.step(kind=distances)(
        lambda kind: measure(gb.NeighborsClassifier(distances[kind]), published=5.6)
    )
    return recipe


def test_a_folder_and_a_distance_take_the_place_of_the_recipes_own(recipe, folder, tmp_path):
    result = reproduce(recipe, tmp_path, corpus=folder, distance=gb.Cosine())
    assert result.total.values.tolist() == [30, 30]
    assert result.published.isnull().all()
    assert all("Cosine" in text for text in result.settings.values)
    assert [bool(note) for note in result.note.values] == [True, False]
    assert result_names(tmp_path) == [result.name]
    assert result.name.startswith("two-on-my-digits-")
    assert gb.datasets.load("sample").sizes["sample"] == 5000

    a, b = (load_predictions(result.name, tmp_path, kind=kind) for kind in ("plain", "cosine"))
    assert (a.true != a.predicted).sum() == result.errors[0]
    assert gb.evaluation.compare(a, b).p == 1
    with pytest.raises(gb.GmdbookError, match="2 cells"):
        load_predictions(result.name, tmp_path)
    assert "predicted" not in (tmp_path / f"{result.name}.json").read_text("utf-8")
    for fig in gb.book.plot_results(result), gb.book.plot_results(result.name, stored_in=tmp_path):
        np.testing.assert_allclose(fig.axes[0].lines[0].get_xdata(), result.value)


def test_the_command_takes_both(folder, tmp_path, capsys):
    line = ["reproduce", "sample", "-o", str(tmp_path), "--corpus", str(folder)]
    assert main([*line, "--distance", "distortion(r=1)"]) == 0
    assert "of 30" in capsys.readouterr().out
    assert main(["reproduce", "table-9-8", "--distance", "tangent"]) == 1
    assert "no Euclidean distance" in capsys.readouterr().err


@pytest.mark.parametrize("text", ["nothing", "Tangent(", "Tangent(open('x'))", "no.such:thing"])
def test_text_that_is_no_distance_is_refused(text):
    with pytest.raises(gb.GmdbookError, match="is no distance"):
        parse_distance(text)


def test_sweeps_and_outcomes_of_ones_own_are_drawn(digits):
    X, y, model = digits[0][:100], digits[1][:100], gb.NeighborsClassifier()
    table = gb.evaluation.sweep(model, {"n_neighbors": [1, 2, 3, 5, 9]}, X, y)
    curve = gb.book.plot_results(table).axes[0].lines[0]
    np.testing.assert_allclose(curve.get_xydata().T, [table.n_neighbors, table.error])
    own = {"$mine$": gb.evaluation.k_fold(model, X, y), "nine": table.sel(n_neighbors=9)}
    ax = gb.book.plot_results(own).axes[0]
    assert ax.lines[0].get_xdata().tolist() == [each.error for each in own.values()]
    assert gb.book.plot_results(own["nine"])._repr_png_()
