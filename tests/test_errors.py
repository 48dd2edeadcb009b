import pytest

import gmdbook as gb


@pytest.mark.parametrize(
    "use",
    [
        gb.load,
        gb.read_image,
        gb.read_folder,
        lambda path: gb.save(gb.NeighborsClassifier(), path),
        lambda path: gb.classify_files(gb.NeighborsClassifier().fit([[[0]]], [0]), path),
        lambda path: gb.classify_files(gb.NeighborsClassifier().fit([[[0]]], [0]), [path]),
    ],
)
@pytest.mark.parametrize("path", [None, 3])
def test_what_is_no_path_is_refused_by_name(use, path):
    with pytest.raises(gb.GmdbookError, match="must name a file or folder"):
        use(path)


@pytest.mark.parametrize("name", ["~/model.nc", "~$model.nc"])
def test_a_tilde_is_the_home_folder_or_part_of_a_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    gb.save(gb.NeighborsClassifier(n_neighbors=3), name)
    assert (tmp_path / name.removeprefix("~/")).exists()
    assert gb.load(name).n_neighbors == 3
