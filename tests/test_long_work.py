"""Colour, groups, marked scenes and anomalies: on a cluster, with progress, and under Ctrl-C."""

import io

import joblib
import numpy as np
import pytest
import xarray as xr
from marked_scenes import blobs
from PIL import Image
from sklearn.base import clone

import gmdbook as gb
from gmdbook.cli import main
from gmdbook.compute import progress
from gmdbook.compute.threads import blocks

SCENES, MARKS = zip(*(blobs(seed, (64, 64), 4) for seed in range(2)), strict=True)
CELLS = np.stack([blobs(seed, (24, 24), 1)[0] for seed in range(40)])
CELLS[::2] = CELLS[::2, ..., ::-1]
LABELS, GROUPS = np.arange(40) % 2, np.arange(40) // 4

#: An estimator, what it learns from, and its answers for some images.
JOBS = {
    "colour": (
        gb.InvariantClassifier(),
        (CELLS[:16], LABELS[:16], None, GROUPS[:16]),
        lambda model: gb.classify_images(model, CELLS),
    ),
    "marked": (
        gb.MarkedDetector(complete=True),
        (SCENES, MARKS),
        lambda model: xr.concat(model.predict(SCENES), "object"),
    ),
    "anomalies": (
        gb.AnomalyDetector(size=32),
        (CELLS[:12],),
        lambda model: xr.Dataset({"score": ("sample", model.score_samples(CELLS))}),
    ),
}


@pytest.fixture(scope="module", params=JOBS)
def job(request):
    model, given, answer = JOBS[request.param]
    return clone(model).fit(*given), given, answer


def on_cluster(cluster, work):
    before = cluster.cluster.scheduler.n_tasks
    with joblib.parallel_config("dask"):
        result = work()
    assert cluster.cluster.scheduler.n_tasks > before
    return result


def test_a_cluster_gives_the_local_answers(job, cluster):
    model, _, answer = job
    xr.testing.assert_allclose(on_cluster(cluster, lambda: answer(model)), answer(model))


def test_a_cluster_gives_the_local_report_by_groups(cluster):
    data = xr.Dataset(
        {"image": (("sample", "row", "col", "channel"), CELLS)}
        | {"label": ("sample", LABELS), "group": ("sample", GROUPS)}
    )

    def page():
        return gb.report(data, gb.evaluation.evaluate_folder(gb.InvariantClassifier(), data, 2))

    there, here = on_cluster(cluster, page), page()
    xr.testing.assert_allclose(there.result, here.result)
    assert there.verdict == here.verdict


def test_a_cluster_gives_the_local_output_for_good_images(cluster, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for n, cell in enumerate(CELLS[:14]):
        folder = tmp_path / "parts" / ("train/good" if n < 4 else f"test/{('good', 'bad')[n % 2]}")
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray((255 * cell).astype(np.uint8)).save(folder / f"{n}.png")
    scheduler, words = cluster.cluster.scheduler, ["evaluate", "parts", "--overwrite"]
    assert main(words) == 0
    expected, before = capsys.readouterr().out, scheduler.n_tasks
    assert main([*words, "--scheduler", scheduler.address]) == 0
    assert capsys.readouterr().out == expected and scheduler.n_tasks > before


def test_a_cluster_describes_the_images_of_a_bench_alike(cluster, tmp_path, monkeypatch):
    for n, cell in enumerate(CELLS):
        Image.fromarray((255 * cell).astype(np.uint8)).save(tmp_path / f"{n}.png")
    monkeypatch.setattr("gmdbook.evaluation.quick._LEARNED_FROM", 16)
    monkeypatch.setattr("gmdbook.evaluation.quick.image_blocks", lambda _, n: blocks(n, 8))

    def points():
        return np.hstack(gb.LabellingBench(tmp_path)._session.images.described.points)

    np.testing.assert_allclose(on_cluster(cluster, points), points(), atol=1e-3)


def test_a_fit_shows_its_steps_and_ctrl_c_leaves_the_earlier_one(job, monkeypatch):
    class Interrupting(io.StringIO):
        def isatty(self):
            return True

        def write(self, text):
            if text.startswith("\rFitting [00:") and " 2/" in text:
                raise KeyboardInterrupt

    model, given, answer = job
    expected, earlier = answer(model), dict(vars(model))
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "_REDRAW_SECONDS", 0)
    monkeypatch.setattr("sys.stderr", Interrupting())
    with pytest.raises(KeyboardInterrupt):
        model.fit(*given)
    assert all(value is earlier[name] for name, value in vars(model).items())
    xr.testing.assert_equal(answer(model), expected)
