import pooch
import pytest


@pytest.fixture
def data_folder(tmp_path, monkeypatch):
    """An empty GMDBOOK_DATA, beside an empty cache."""
    monkeypatch.setenv("GMDBOOK_DATA", str(tmp_path / "data"))
    monkeypatch.setattr(pooch, "os_cache", lambda _: tmp_path / "cache")
    return tmp_path / "data"
