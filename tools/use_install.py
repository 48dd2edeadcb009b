"""Use an installed gmdbook in an empty folder. `check_installs.py` runs this in each environment.

With ``--extras`` their features must work. Without, each must name the extra that it needs.
"""

import csv
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image

import gmdbook as gb
from gmdbook.book.lab import bundled_folder

CHECKOUT = Path(__file__).resolve().parents[1]
PHOTOGRAPHS = ("coffee", "immunohistochemistry")


def gmdbook(*words: str, status: int = 0) -> subprocess.CompletedProcess[str]:
    command = [Path(sys.executable).with_name("gmdbook"), *words]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status and "Traceback" not in done.stderr, done.stdout + done.stderr
    return done


def labels(*words: str) -> list[str]:
    return [row["label"] for row in csv.DictReader(gmdbook("predict", *words).stdout.splitlines())]


def check_files() -> None:
    """Whatever the package holds beside its code has come along."""
    package = Path(gb.__file__).parent
    assert package.is_relative_to(sys.prefix), package
    homes = {"gmdbook": package} | {name: bundled_folder() / name for name in ("chapters", "docs")}
    for name, home in (homes | {"data/results": bundled_folder() / "results"}).items():
        listed = subprocess.check_output(["git", "ls-files"], cwd=CHECKOUT / name, text=True)
        missing = [file for file in listed.splitlines() if not (home / file).is_file()]
        assert listed and not missing, (name, missing)


def main_job() -> None:
    for name in PHOTOGRAPHS:
        photograph = Image.fromarray(getattr(skimage.data, name)())
        for n in range(60):
            folder = Path("crops" if n % 3 == 0 else "new", name)
            folder.mkdir(parents=True, exist_ok=True)
            left, top = 36 * (n % 10), 48 * (n // 10)
            photograph.crop((left, top, left + 32, top + 32)).save(folder / f"{n}.png")
    gmdbook("fit", "crops", "-o", "model.nc")
    for name in PHOTOGRAPHS:
        assert labels("model.nc", f"new/{name}").count(name) >= 36
    assert "% error" in gmdbook("evaluate", "crops", "--folds", "2").stdout
    assert "coffee" in Path("crops-evaluation/report.html").read_text(encoding="utf-8")
    assert len(gb.LabellingBench("crops", start=None).offered) == 20
    assert gb.book.marking.Marker("crops").canvas.shape == [32, 32]
    assert len(gb.datasets.arrays("sample")[0]) == 4000


def without_extras() -> None:
    Path("scan.dcm").write_bytes(bytes(128) + b"DICM" + bytes(64))
    with socket.create_server(("127.0.0.1", 0)) as own:
        address = f"tcp://127.0.0.1:{own.getsockname()[1]}"
        for extra, words in (
            ("dicom", ("predict", "model.nc", "scan.dcm")),
            ("dask", ("predict", "model.nc", "new", "--scheduler", address)),
            ("pretrained", ("fit", "crops", "-o", "other.nc", "--pretrained", "network")),
            ("pretrained", ("fit", "crops", "-o", "other.nc", "--only-good", "--pretrained", ".")),
        ):
            said = gmdbook(*words, status=1).stderr
            assert f"gmdbook[{extra}]" in said, said


def with_extras() -> None:
    import distributed
    import pydicom
    import transformers

    scan, crop = pydicom.Dataset(), Image.open("crops/immunohistochemistry/0.png")
    scan.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    scan.set_pixel_data(np.array(crop), "RGB", 8)
    scan.save_as("scan.dcm", enforce_file_format=True)
    assert labels("model.nc", "scan.dcm") == ["immunohistochemistry"]

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **options) as cluster:
        spread = labels("model.nc", "new", "--scheduler", cluster.scheduler_address)
    assert spread == labels("model.nc", "new")

    sizes = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "patch_size": 8}
    transformers.Dinov2Model(transformers.Dinov2Config(**sizes)).save_pretrained("network")
    gmdbook("fit", "crops", "-o", "other.nc", "--pretrained", "network")
    assert labels("other.nc", "scan.dcm") == ["immunohistochemistry"]


if __name__ == "__main__":
    check_files()
    main_job()
    (with_extras if "--extras" in sys.argv else without_extras)()
