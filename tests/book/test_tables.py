import pytest

import gmdbook as gb
from gmdbook import book
from gmdbook.book.results import misses, select


@pytest.mark.parametrize("name", gb.experiments.result_names())
def test_a_table_holds_every_cell_and_marks_each_miss_and_stand_in(name):
    cells, table = select(name), book.show_results(name)
    assert list(table.frame["ours"]) == [f"{value:.2f}" for value in cells["value"]]
    page = table._repr_html_()
    assert page.count(">miss</b>") == misses(cells).sum()
    assert table.frame.to_string().count("‡") == cells["extension"].sum()
    assert ("Our extension" in page) == cells["extension"].any()
    assert ("Stand-in" in page) == cells["stand_in"].any()


def test_columns_lose_no_cell():
    frame = book.show_results("table-9-5", across=["criterion", "part"]).frame
    assert (frame.drop(columns="densities") != "").sum(axis=None).sum() == len(select("table-9-5"))


def test_a_curve_marks_its_misses():
    lines = book.plot_results("figure-9-2").axes[0].lines
    (ringed,) = (line for line in lines if line.get_label() == "a miss")
    assert len(ringed.get_xdata()) == misses(select("figure-9-2")).sum() > 0


def test_the_search_finds_every_result_and_keeps_corpora_apart():
    panel = book.comparisons.results_panel()
    assert all(len(panel.at(result=name)) for name in panel.controls["result"].options)
    assert not any("," in corpus for corpus in panel.controls["corpus"].options)
    assert "invariant-classifier" in set(panel.at(corpus="usps")["result"])
