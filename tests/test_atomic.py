import subprocess
import sys

import pytest

import gmdbook as gb
from gmdbook.atomic import write_text

pytest.importorskip("resource")
FULL_DISK = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
write_text("file", "x" * 1000)
"""
KILL = """
with replacing("file") as file:
    file.write(b"half")
    file.flush()
    os.kill(os.getpid(), 9)
"""


@pytest.mark.parametrize(("accident", "message"), [(FULL_DISK, "Cannot write file"), (KILL, "")])
def test_an_accident_leaves_the_earlier_file_whole(tmp_path, accident, message):
    write_text(tmp_path / "file", "earlier")
    program = f"import os\nfrom gmdbook.atomic import replacing, write_text\n{accident}"
    run = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert run.returncode != 0
    assert message in run.stderr.decode()
    assert (tmp_path / "file").read_text() == "earlier"


def test_a_replaced_file_keeps_its_permissions_and_its_links(tmp_path):
    (tmp_path / "file").touch(0o600)
    (tmp_path / "link").symlink_to("file")
    write_text(tmp_path / "link", "new")
    assert (tmp_path / "file").read_text() == "new"
    assert (tmp_path / "file").stat().st_mode & 0o777 == 0o600
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("name", ["", "absent/file"])
def test_an_impossible_place_is_named(tmp_path, name):
    with pytest.raises(gb.GmdbookError, match="Cannot write"):
        write_text(tmp_path / name, "text")
