"""The package as a user gets it: installed outside the checkout."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from lab_server import running_lab
from PIL import Image

from gmdbook.book.corpora import load_corpus

pytestmark = pytest.mark.install

CHECKOUT = Path(__file__).parents[2]


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(source, home):
    """Install `source` alone in a new environment that borrows this one's other packages."""
    venv.create(home / "env")
    paths = sysconfig.get_paths("venv", vars={"base": home / "env", "platbase": home / "env"})
    # A folder named in a .pth file is searched, but its own .pth files, which lead to an
    # editable checkout, are not read.
    Path(paths["purelib"], "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    python = shutil.which("python", path=paths["scripts"])
    run(python, "-m", "pip", "install", "--no-deps", "--ignore-installed", source, cwd=home)
    return python, shutil.which("gmdbook", path=paths["scripts"])


def built_wheel(home):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", home, CHECKOUT, cwd=home)
    return next(home.glob("gmdbook-*.whl"))


def git_url(home):
    if not (CHECKOUT / ".git").exists():
        pytest.skip("needs a git checkout")
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_lab_a_chapter_fit_and_predict_work_once_installed(source, tmp_path):
    python, gmdbook = install(source(tmp_path), tmp_path)
    where = run(python, "-c", "import gmdbook; print(gmdbook.__file__)", cwd=tmp_path)
    assert Path(where).is_relative_to(tmp_path)

    app = Path(sysconfig.get_path("data"), "share", "jupyter", "lab")
    with running_lab([gmdbook], tmp_path, f"--app-dir={app}") as lab:
        served = {entry["name"] for entry in lab.get("api/contents")[1]["content"]}
        assert lab.get("api/contents", signed=False)[0] == 403
    assert served == {path.name for path in (CHECKOUT / "chapters").glob("*.ipynb")}

    # This chapter needs the stored results as well as the sample and the kernels.
    run(python, "-m", "pytest", "--nbmake", "chapters/09_results.ipynb", cwd=tmp_path)

    data = load_corpus("sample")
    for label in (0, 1):
        (tmp_path / "digits" / str(label)).mkdir(parents=True)
        for index, image in enumerate(data.examples(label, 9)):
            name = f"digits/{label}/{index}.png" if index else f"new{label}.png"
            Image.fromarray((255 * image).astype("uint8")).save(tmp_path / name)
    run(gmdbook, "fit", "digits", "-o", "model.nc", cwd=tmp_path)
    table = run(gmdbook, "predict", "model.nc", "new0.png", "new1.png", cwd=tmp_path)
    assert [line.split(",")[1].strip('"') for line in table.splitlines()] == ["label", "0", "1"]
