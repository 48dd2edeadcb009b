import errno
import hashlib
import http.server
import io
import threading
import zipfile

import pytest

import gmdbook as gb
from gmdbook.datasets import sources
from gmdbook.datasets.sources import Download, Source


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(name := self.path[1:])
        if name not in self.server.files:
            return self.send_error(404)
        content = self.server.files[name]
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[:2] if name in self.server.cut else content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(data_folder, monkeypatch):
    """A server on loopback. `offer` makes its files the only source, that of the corpus "toy"."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.files, server.cut = [], {}, set()

        def offer(*file_sets, layouts=None):
            downloads = []
            for files in file_sets:
                server.files |= files
                sums = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
                downloads.append(Download(f"http://127.0.0.1:{server.server_port}/", sums))
            source = Source(layouts or tuple(map(tuple, file_sets)), tuple(downloads))
            monkeypatch.setattr(sources, "SOURCES", {"toy": source})

        server.offer = offer
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_a_corpus_is_fetched_once_and_quietly(server, data_folder, capsys):
    server.offer({"a": b"first", "b": b"second"})
    assert gb.datasets.fetch("toy") == gb.datasets.fetch("toy") == data_folder / "toy"
    assert contents(data_folder) == {"toy/a": b"first", "toy/b": b"second"}
    assert server.requests == ["a", "b"]
    assert capsys.readouterr() == ("", "")


def test_a_terminal_shows_progress(server, capsys, monkeypatch):
    server.offer({"a": b"first"})
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    gb.datasets.fetch("toy")
    assert "100%" in capsys.readouterr().err


def test_a_wrong_checksum_installs_nothing(server, data_folder):
    server.offer({"a": b"first"})
    server.files["a"] = b"other"
    with pytest.raises(gb.GmdbookError, match="does not match"):
        gb.datasets.fetch("toy")
    assert contents(data_folder) == {}


def test_a_broken_download_carries_on(server):
    server.offer({"a": b"first", "b": b"second"})
    server.cut.add("b")
    with pytest.raises(gb.GmdbookError, match="Cannot fetch"):
        gb.datasets.fetch("toy")
    with pytest.raises(gb.datasets.MissingCorpusError):
        sources.locate("toy")
    server.cut.clear()
    assert contents(gb.datasets.fetch("toy")) == {"a": b"first", "b": b"second"}
    assert server.requests == ["a", "b", "b"]


def test_a_second_source_stands_in_for_a_lost_one(server):
    server.offer({"a": b"text"}, {"b": b"libsvm"})
    del server.files["a"]
    assert contents(gb.datasets.fetch("toy")) == {"b": b"libsvm"}


def test_an_unwritable_data_folder_sends_downloads_to_the_cache(server, data_folder, tmp_path):
    server.offer({"a": b"first"})
    data_folder.write_text("Not even root can write below a file.")
    assert gb.datasets.fetch("toy") == sources.locate("toy")[0] == tmp_path / "cache/toy"


def test_an_archive_stays_inside_its_folder(server, tmp_path):
    strays = {"../" * up + "stray": b"x" for up in range(1, 5)} | {f"{tmp_path}/stray": b"x"}
    server.offer({"a.zip": zipped({"faces/s1/1.pgm": b"face"} | strays)}, layouts=(("s1",),))
    gb.datasets.fetch("toy")
    assert contents(tmp_path) == {"data/toy/s1/1.pgm": b"face"}


def test_a_full_disk_leaves_earlier_files_whole(server, data_folder, monkeypatch):
    server.offer({"a.zip": zipped({"s1/1": b"new", "s2/1": b"whole"})}, layouts=(("s1", "s2"),))
    (data_folder / "toy/s1").mkdir(parents=True)
    (data_folder / "toy/s1/1").write_bytes(b"earlier")

    def run_out_of_space(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as full, pytest.raises(gb.GmdbookError, match="No space"):
        full.setattr(zipfile.ZipExtFile, "read", run_out_of_space)
        gb.datasets.fetch("toy")
    assert contents(gb.datasets.fetch("toy")) == {"s1/1": b"earlier", "s2/1": b"whole"}
    assert server.requests == ["a.zip"]
