import os
import shutil
import signal

import pytest

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def pytest_configure():
    # A shell starts background jobs with Ctrl-C ignored, and several tests press it.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item):
    if item.get_closest_marker("corpus") and not os.environ.get("GMDBOOK_DATA"):
        pytest.skip("set GMDBOOK_DATA to a folder with the corpora")


@pytest.fixture(scope="session")
def digits():
    """1,500 + 200 digits of 16×16 from the embedded sample: X, y, X_test, y_test."""
    import gmdbook as gb

    X, y, X_test, y_test = gb.datasets.arrays("sample", size=16)
    arrays = X[:1500], y[:1500], X_test[:200], y_test[:200]
    for array in arrays:
        array.flags.writeable = False
    return arrays


@pytest.fixture(scope="module")
def cluster():
    """The client of a Dask cluster of two processes on loopback."""
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as local,
        distributed.Client(local) as client,
    ):
        yield client


@pytest.fixture(scope="session")
def tiny_network(tmp_path_factory):
    """The folder, as text, of a random DINOv2: 3 layers, 32 features, patches of 8 pixels."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    config = transformers.Dinov2Config(
        hidden_size=32, num_hidden_layers=3, num_attention_heads=2, patch_size=8, image_size=32
    )
    folder = tmp_path_factory.mktemp("tiny-network")
    torch.manual_seed(0)
    transformers.Dinov2Model(config).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def fitted():
    """A small fitted model of every kind, with images that it has not seen, by name."""
    from saved.make import fitted_models

    return {name: (model, images) for name, model, images in fitted_models()}


@pytest.fixture
def page():
    """A page of chromium, as large as the screen of a small laptop."""
    if not shutil.which("chromium"):
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page(viewport={"width": 1366, "height": 650})
        page.set_default_timeout(300_000)
        yield page
        browser.close()
