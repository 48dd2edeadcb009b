"""A pretrained network as a feature map."""

import importlib.util
import json
import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone

from gmdbook.errors import GmdbookError
from gmdbook.features import pretrained
from gmdbook.features.pretrained import PretrainedFeatures

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")


def pictures(count=5, side=32, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, side, side, 3), np.uint8)


def plain_run(folder, images):
    """What a user of transformers would write."""
    pixels = (images / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    pixels = torch.tensor(pixels, dtype=torch.float32).permute(0, 3, 1, 2)
    with torch.no_grad():
        return transformers.AutoModel.from_pretrained(folder)(pixels, output_hidden_states=True)


@pytest.fixture
def tokens(tiny_network):
    pretrained._summaries.clear()
    return PretrainedFeatures(tiny_network, size=32).prepare(0, 255)


def count_runs(monkeypatch, module):
    runs, forward = [], module.forward
    monkeypatch.setattr(module, "forward", lambda x, *a, **k: runs.extend(x) or forward(x, *a, **k))
    return runs


def test_tokens_and_summary_are_those_of_transformers(tokens, tiny_network):
    images = pictures()
    plain = plain_run(tiny_network, images)
    last = plain.last_hidden_state.numpy()
    whole, mean, *_ = tokens.summary(images)
    np.testing.assert_allclose(whole, last[:, 0], atol=1e-4)
    np.testing.assert_allclose(mean, last[:, 1:].mean(axis=1), atol=1e-4)
    maps = tokens.apply(images)
    assert maps.shape == (5, 4, 4, 3 * 32) and maps.dtype == np.float32
    second = torch.nn.functional.layer_norm(plain.hidden_states[2], [32])[:, 1:].numpy()
    np.testing.assert_allclose(maps[..., 32:64].reshape(5, 16, 32), second, atol=1e-4)


def test_a_convolutional_network_gives_its_stages(tmp_path):
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 12, 16], depths=[1] * 3)
    transformers.ResNetModel(config).save_pretrained(tmp_path)
    images, features = pictures(side=64), PretrainedFeatures(tmp_path, 64).prepare(0, 255)
    states = [state.numpy() for state in plain_run(tmp_path, images).hidden_states]
    maps = features.apply(images)
    assert maps.shape == (5, 16, 16, 8 + 12)
    np.testing.assert_allclose(maps[..., :8], states[1].transpose(0, 2, 3, 1), atol=1e-3)
    for half, state in zip(features.summary(images)[:2], (states[3], states[2]), strict=True):
        np.testing.assert_allclose(half, state.mean(axis=(2, 3)), atol=1e-3)


def test_later_layers_are_not_run(tiny_network, monkeypatch):
    early = PretrainedFeatures(tiny_network, (16, 41), layers=[2]).prepare(0, 255)
    runs = count_runs(monkeypatch, early._network()._model.encoder.layer[2])
    assert early.apply(pictures()).shape == (5, 2, 5, 32)
    assert runs == []


def test_features_depend_on_neither_batch_nor_threads_nor_coding(tokens, monkeypatch):
    images = pictures(7, side=21)
    together = tokens.apply(images)
    np.testing.assert_allclose(tokens.apply(images[3:4])[0], together[3], atol=1e-5)
    deep = clone(tokens).prepare(0, 65535)
    np.testing.assert_allclose(deep.apply(images * 257.0), together, atol=1e-4)
    alone = np.concatenate([tokens.summary([image])[0] for image in images])
    pretrained._summaries.clear()
    monkeypatch.setenv("GMDBOOK_THREADS", "3")
    np.testing.assert_allclose(tokens.summary(images)[0], alone, atol=1e-5)


def test_any_number_of_channels_is_taken(tokens):
    colour = pictures(2)
    grey = colour[..., 0]
    expected = tokens.apply(np.stack([grey] * 3, axis=3))
    for same in (grey, grey[..., None], np.stack([grey] * 2, axis=3)):
        np.testing.assert_allclose(tokens.apply(same), expected, atol=1e-5)
    np.testing.assert_allclose(tokens.apply(colour.repeat(2, 3)), tokens.apply(colour), atol=1e-5)


def test_a_summary_is_computed_once_and_the_memory_is_bounded(tokens, monkeypatch):
    images = pictures(6)
    runs = count_runs(monkeypatch, tokens._network()._model.encoder.layer[0])
    first = tokens.summary(images[:4])[0]
    again = clone(tokens).prepare(0, 255).summary([*images[::-1], images[5]])[0]
    assert len(runs) == 6
    np.testing.assert_array_equal(again[2:6], first[::-1])
    assert not np.allclose(clone(tokens).prepare(0, 500).summary(images[:4])[0], first)
    monkeypatch.setattr(pretrained, "_MOST_SUMMARIES", 3)
    assert len(tokens.summary(pictures(8, seed=1))[0]) == 8
    assert len(pretrained._summaries) == 3


def test_a_model_holds_no_weights_and_refuses_others(tiny_network, tmp_path):
    folder = shutil.copytree(tiny_network, tmp_path / "network")
    features = PretrainedFeatures(folder, 16).prepare(0, 255)
    expected, kept = features.apply(pictures()), pickle.dumps(features)
    assert len(kept) < 2000
    np.testing.assert_array_equal(pickle.loads(kept).apply(pictures()), expected)
    transformers.Dinov2Model(features._network()._model.config).save_pretrained(folder)
    with pytest.raises(GmdbookError, match="other weights"):
        pickle.loads(kept).apply(pictures())
    shutil.rmtree(folder)
    with pytest.raises(GmdbookError, match="not a folder that exists"):
        pickle.loads(kept).apply(pictures())


def test_unusable_folders_are_refused(tiny_network, tmp_path):
    folder = shutil.copytree(tiny_network, tmp_path / "network")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 4}))
    with pytest.raises(GmdbookError, match="no weights for"):
        PretrainedFeatures(folder).prepare(0, 1)
    own_code = {"model_type": "own", "auto_map": {"AutoConfig": "own.C", "AutoModel": "own.M"}}
    (folder / "config.json").write_text(json.dumps(config | own_code))
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(GmdbookError, match="built into transformers"):
        PretrainedFeatures(folder).prepare(0, 1)
    assert not (tmp_path / "ran").exists()
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(GmdbookError, match="pickles"):
        PretrainedFeatures(folder).prepare(0, 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"network": True}, "pretrained must name"),
        ({"network": "not a name"}, "neither a folder nor"),
        ({"size": 0}, "size"),
        ({"layers": [4]}, "layers .* 1 to 3"),
        ({"value_range": (1, 1)}, "value_range"),
    ],
)
def test_bad_settings_are_named(tiny_network, settings, message):
    with pytest.raises(GmdbookError, match=message):
        PretrainedFeatures(tiny_network).set_params(**settings).prepare(0, 1)


def test_no_connection_and_no_extra_are_explained(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(GmdbookError, match="could not be downloaded"):
        PretrainedFeatures().prepare(0, 1)
    pretrained._need_extra.cache_clear()
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(GmdbookError, match=r"\[pretrained\]"):
        PretrainedFeatures().prepare(0, 1)


def test_torch_is_not_imported_before_it_is_needed():
    code = "import sys, gmdbook.features.pretrained; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_fork_and_numerics_are_as_before(tokens, monkeypatch):
    import multiprocessing

    monkeypatch.setenv("GMDBOOK_THREADS", "2")
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        tokens.summary(pictures(8))
        assert torch.get_num_threads() == 2
        child = multiprocessing.get_context("fork").Process(
            target=tokens.summary, args=(pictures(8, seed=2),), daemon=True
        )
        child.start()
        child.join(60)
        assert child.exitcode == 0
    finally:
        torch.set_num_threads(before)
    assert np.float32(1e-38) / np.float32(10) > 0  # Tiny numbers are not flushed to zero.


@pytest.mark.pretrained
def test_the_real_network_is_pinned_and_tells_photographs_apart():
    from skimage import data

    features = PretrainedFeatures(size=112).prepare(0, 255)
    assert len(features.revision_) == 40 and features.layers_ == (4, 8, 12)
    cat = data.chelsea()
    whole, *_ = features.summary([cat, cat[20:, :30:-1], data.coffee()])
    assert np.linalg.norm(whole[0] - whole[1]) < 0.6 * np.linalg.norm(whole[0] - whole[2])
