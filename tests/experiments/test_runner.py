import joblib
import numpy as np
import pytest

import gmdbook as gb
from gmdbook.experiments import Cell, Recipe, load_result, reproduce, result_table, results, runner


def counting_recipe(calls, failing=()):
    recipe = Recipe("counts", "Some counts", stand_in_for="IRMA", note="By counting.")

    @recipe.step(rule=["nearest", "kernel", "a|b"])
    def measure(rule):
        calls.append(rule)
        if rule in failing:
            raise KeyboardInterrupt
        for shifts in (9, 1):
            cell = Cell.of_counts(len(rule) * shifts, 2007, published=5.6, note="Other data.")
            yield cell.at(shifts=np.int64(shifts))

    return recipe


def test_a_result_has_named_dimensions_in_declared_order(tmp_path):
    result = reproduce(counting_recipe([]), tmp_path)
    assert result.rule.values.tolist() == ["nearest", "kernel", "a|b"]
    assert result.shifts.values.tolist() == [9, 1]
    assert result.errors.values.tolist() == [[63, 7], [54, 6], [27, 3]]
    assert result.attrs["stand_in_for"] == "IRMA"
    assert result.identical(load_result("counts", tmp_path))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["counts.json", "results.md"]


def test_the_page_marks_stand_ins_notes_and_published_figures(tmp_path):
    reproduce(counting_recipe([]), tmp_path)
    page = " ".join((tmp_path / "results.md").read_text("utf-8").split())
    assert "stand-in for IRMA" in page
    assert "| nearest | 9 | 3.14 | 2.46 to 4.00 | 63 of 2,007 | 5.6 |" in page
    assert r"a\|b" in page
    assert "Note 1: Other data." in page


def test_an_interrupted_run_keeps_the_earlier_result_and_carries_on(tmp_path):
    calls, failing = [], []
    recipe = counting_recipe(calls, failing)
    whole = reproduce(recipe, tmp_path)
    earlier = (tmp_path / "counts.json").read_bytes()
    failing.append("kernel")
    with pytest.raises(KeyboardInterrupt):
        reproduce(recipe, tmp_path)
    assert (tmp_path / "counts.json").read_bytes() == earlier
    failing.clear()
    assert reproduce(recipe, tmp_path).value.equals(whole.value)
    assert calls == ["nearest", "kernel", "a|b", "nearest", "kernel", "kernel", "a|b"]


def test_steps_from_before_a_change_of_code_are_measured_again(tmp_path, monkeypatch):
    calls = []
    with pytest.raises(KeyboardInterrupt):
        reproduce(counting_recipe(calls, ["kernel"]), tmp_path)
    (tmp_path / "changed.py").write_text("")
    monkeypatch.setattr(runner, "PACKAGE", tmp_path)
    reproduce(counting_recipe(calls), tmp_path)
    assert calls.count("nearest") == 2


def test_steps_give_the_same_cells_through_joblib(tmp_path):
    alone = reproduce(counting_recipe([]), tmp_path)
    with joblib.parallel_config("threading", n_jobs=2):
        assert reproduce(counting_recipe([]), tmp_path).value.equals(alone.value)


def test_cells_of_other_kinds_and_coordinates_share_a_table(tmp_path):
    recipe = Recipe("mixed", "Mixed")
    recipe.step()(lambda: Cell(np.float32(0.5), "F1", settings={"r": 2}).at(task="scenes"))
    recipe.step(draws=[3])(lambda draws: Cell.of_repeats([1, 2, 3], reconstruction=True))
    result = reproduce(recipe, tmp_path)
    assert result.settings.sel(task="scenes", draws="").item() == "r=2"
    assert int(result.value.notnull().sum()) == 2
    repeats = result_table("mixed", tmp_path).iloc[1]
    assert (repeats.value, repeats.deviation, repeats.reconstruction) == (2, 1, True)
    assert repeats.low == 0
    assert repeats.high == pytest.approx(2 + 4.3027 / 3**0.5, abs=1e-3)


def test_a_single_cell_needs_no_coordinates(tmp_path):
    recipe = Recipe("single", "One cell")
    recipe.step()(lambda: Cell.of_labels(["a", "b"], ["a", "b"]))
    result = reproduce(recipe, tmp_path)
    assert (result.value, result.errors, result.low) == (0, 0, 0)


@pytest.mark.parametrize(
    ("cells", "message"),
    [([Cell(1), Cell(2)], "Two cells"), ([Cell(1).at(unit="m")], "cannot name a coordinate")],
)
def test_cells_that_would_hide_each_other_are_refused(tmp_path, cells, message):
    recipe = Recipe("clash", "Clash")
    recipe.step()(lambda: cells)
    with pytest.raises(gb.GmdbookError, match=message):
        reproduce(recipe, tmp_path)


def test_an_installed_package_is_never_written_to(tmp_path, monkeypatch):
    bundled = tmp_path / "site/gmdbook/bundled/results"
    shipped = Recipe("counts", "Shipped")
    shipped.step()(lambda: Cell(1))
    reproduce(shipped, bundled)
    before = {path: path.read_bytes() for path in bundled.iterdir()}
    monkeypatch.setattr(results, "PACKAGE", tmp_path / "site/gmdbook")
    monkeypatch.chdir(tmp_path)
    assert load_result("counts").title == "Shipped"
    reproduce(counting_recipe([]))
    assert load_result("counts").title == "Some counts"
    assert (tmp_path / "data/results/results.md").exists()
    assert before == {path: path.read_bytes() for path in bundled.iterdir()}


def test_unknown_names_say_what_there_is(tmp_path):
    with pytest.raises(gb.GmdbookError, match="gmdbook reproduce"):
        load_result("absent", tmp_path)
    with pytest.raises(gb.GmdbookError, match="recipe must be one of"):
        reproduce("absent", tmp_path)


def test_an_interrupted_run_of_several_recipes_repeats_no_finished_one(tmp_path):
    calls, failing = [], ["nearest"]
    first = Recipe("first", "First")
    first.step()(lambda: calls.append("first") or Cell(1))
    recipes = [first, counting_recipe([], failing)]
    with pytest.raises(KeyboardInterrupt):
        list(runner.reproduce_each(recipes, tmp_path))
    failing.clear()
    assert list(runner.reproduce_each(recipes, tmp_path)) == ["first", "counts"]
    assert calls == ["first"]
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("name", ["results.md", "counts.json"])
def test_a_users_own_files_are_neither_read_nor_replaced(tmp_path, name):
    (tmp_path / "mine.json").write_text("[1, 2]")
    (tmp_path / name).write_text("Mine")
    with pytest.raises(gb.GmdbookError, match=name):
        reproduce(counting_recipe([]), tmp_path)
    assert (tmp_path / name).read_text() == "Mine"
    (tmp_path / name).unlink()
    reproduce(counting_recipe([]), tmp_path)
    assert gb.experiments.result_names(tmp_path) == ["counts"]


def test_a_coordinate_that_xarray_would_take_for_an_option_is_refused(tmp_path):
    recipe = Recipe("trap", "A coordinate called method")
    recipe.step(method=["a"])(lambda method: Cell(1.0))
    with pytest.raises(gb.GmdbookError, match="'method'"):
        gb.experiments.reproduce(recipe, tmp_path)
