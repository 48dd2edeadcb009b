import numpy as np
import pytest
from PIL import Image

import gmdbook as gb
from gmdbook import GmdbookError, book


@pytest.fixture(scope="module")
def sample():
    return book.load_corpus("sample")


def test_any_first_few_images_are_a_fair_sample(sample):
    few = sample.subset(50, 20)
    assert set(np.bincount(few.y_train)) == {5}
    assert set(np.bincount(few.y_test)) == {2}


def test_validation_images_come_from_the_training_set_alone(sample):
    held = sample.validation(200)
    assert np.array_equal(np.concatenate([held.X_train, held.X_test]), sample.X_train)
    assert len(held.y_test) == 200


def test_the_environment_overrides_the_first_cell_and_says_so(
    sample, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("GMDBOOK_CORPUS", str(sample.subset(80).write_folder(tmp_path)))
    data = book.corpus(default="sample")
    assert (len(data.y_train), len(data.y_test)) == (60, 20)
    assert "chosen by GMDBOOK_CORPUS" in capsys.readouterr().out


def test_an_absent_corpus_is_not_swapped_for_the_sample(tmp_path, monkeypatch):
    monkeypatch.setenv("GMDBOOK_DATA", str(tmp_path))
    monkeypatch.setenv("GMDBOOK_CORPUS", "usps")
    with pytest.raises(GmdbookError, match="gmdbook fetch usps"):
        book.corpus()


def test_a_folder_too_small_to_test_on_is_refused(sample, tmp_path):
    with pytest.raises(GmdbookError, match="too few images"):
        book.load_corpus(str(sample.subset(20).write_folder(tmp_path)))


def test_a_folders_own_test_part_stays_apart_and_its_files_keep_their_names(sample, tmp_path):
    data = book.load_corpus(sample.subset(40, 20).write_folder(tmp_path, with_test=True))
    held = data.validation(10)
    files = [*held.named_images.file.values, *held.about_test.file.values]
    assert len(files) == 40 and all(file.startswith("train/") for file in files)
    assert np.array_equal(gb.read_image(tmp_path / files[-1]), held.X_test[-1])


def test_copies_of_an_image_stay_on_one_side(sample, tmp_path):
    few = sample.subset(40, 1)
    twice = book.Corpus("twice", np.tile(few.X_train, (2, 1, 1)), np.tile(few.y_train, 2), [], [])
    data = book.load_corpus(twice.write_folder(tmp_path))
    for each in (data, data.validation(20)):
        assert gb.pairwise_distances(each.X_test, each.X_train).min() > 1


def test_a_missing_class_is_named(sample):
    with pytest.raises(GmdbookError, match="no class 'car'"):
        sample.examples("car")


def test_the_colour_corpus_keeps_each_group_on_one_side_and_is_written_whole(tmp_path):
    tiles = book.photo_tiles()
    tested = tiles.split.values == "test"
    assert not set(tiles.group.values[tested]) & set(tiles.group.values[~tested])
    data = book.load_corpus("photo-tiles").subset(20, 10)
    assert data.X_train.shape == (20, 32, 32, 3)
    data.write_folder(tmp_path, with_test=True)
    assert len(list(tmp_path.glob("train/*/*.png"))) == 20
    with Image.open(next(tmp_path.glob("test/tabby cat/*.png"))) as picture:
        assert np.allclose(np.asarray(picture) / 255, data.X_test[data.y_test == "tabby cat"][0])


def test_a_folders_table_of_groups_keeps_each_group_on_one_side(sample, tmp_path):
    files = sorted(sample.subset(80, 1).write_folder(tmp_path).glob("*/*.png"))
    rows = [
        f"{file.relative_to(tmp_path).as_posix()},writer {n % 8}" for n, file in enumerate(files)
    ]
    (tmp_path / "groups.csv").write_text("\n".join(["file,group", *rows]))
    data = book.load_corpus(tmp_path)
    trained, tested = (set(part.group.values) for part in (data.about_train, data.about_test))
    assert len(trained) + len(tested) == len(trained | tested) == 8


def test_the_typical_image_is_the_one_in_the_middle():
    images = np.float32([0, 0.4, 1, 0.45])[:, None, None] * np.ones((4, 3, 3), np.float32)
    data = book.Corpus("greys", images, np.array([0, 0, 0, 1]), images, np.zeros(4))
    assert np.array_equal(data.typical(0), images[1])
