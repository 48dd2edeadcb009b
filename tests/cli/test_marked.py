import io

import numpy as np
import pandas as pd
from marked_scenes import blobs
from PIL import Image

from gmdbook.cli import main


def test_fit_on_marks_then_detect_count_and_draw(tmp_path, capsys, monkeypatch):
    def run(*words):
        status, said = main(words), capsys.readouterr()
        return pd.read_csv(io.StringIO(said.out)) if said.out else None, said.err, status

    monkeypatch.chdir(tmp_path)
    tables = []
    for seed, file in enumerate(["old/a.png", "old/b.png", "new/c.png", "new/blank.png"]):
        scene, marks = blobs(seed, count=6 * (seed < 3), colour=False)
        (tmp_path / file).parent.mkdir(exist_ok=True)
        Image.fromarray((255 * scene).astype(np.uint8)).save(file)
        tables.append(marks.assign(file=file))
    pd.concat(tables[:2]).to_csv("boxes.csv")

    assert "--marks" in run("fit", "old", "--labels", "boxes.csv", "-o", "m.nc")[1]
    assert "go with --marks" in run("fit", "old", "--size", "9", "-o", "m.nc")[1]
    _, remarks, status = run("fit", "old", "--marks", "boxes.csv", "-o", "m.nc")
    assert status == 0 and "Learned 12 marks in 2 scenes" in remarks
    found = run("detect", "m.nc", "new", "--pictures", "drawn")[0]
    assert np.allclose(sorted(found.left), sorted(tables[2].left), atol=2)
    assert len(list((tmp_path / "drawn").iterdir())) == 2
    assert run("detect", "m.nc", "new", "--counts")[0].values.tolist() == [
        ["new/blank.png", "disc", 0],
        ["new/blank.png", "ring", 0],
        ["new/c.png", "disc", 4],
        ["new/c.png", "ring", 2],
    ]
    assert run("detect", "m.nc", "new", "--counts", "--threshold", "1")[0]["count"].sum() == 0
    assert "only --threshold" in run("detect", "m.nc", "new", "--scales", "3")[1]
    assert "gmdbook detect" in run("predict", "m.nc", "new")[1]
