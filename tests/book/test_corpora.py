import numpy as np
import pytest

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
