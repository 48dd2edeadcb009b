"""Learning from good images alone, beside PatchCore.

The peer is written from Roth et al., *Towards Total Recall in Industrial Anomaly Detection*, 2022:
ResNet-18's second and third stage at 224 pixels, averaged over 3×3, with a greedy coreset of 1%.
"""

import time
from functools import partial

import numpy as np
from scipy import ndimage

import gmdbook as gb
from benchmarks.harness import Row, benchmark, best_time, peak_megabytes
from gmdbook.datasets.sources import PARTS, locate
from gmdbook.evaluation.anomalies import image_auc, pixel_auc
from gmdbook.images.resizing import resize
from gmdbook.io.inspection import GOOD, ImageFiles, inspection_folder


def _read(corpus):
    """The folder, its good and test images in memory, and the good ones' groups."""
    parts = inspection_folder(locate(corpus)[0])
    good, tested = (list(ImageFiles(parts.path, list(each))) for each in (parts.good, parts.tested))
    return parts, good, tested, parts.groups(None if corpus == "bottles" else "group")


def _ours(good, tested, groups):
    return gb.AnomalyDetector().fit(good, groups=groups).anomaly_maps(tested)


def _resnet18():
    """The function from pixels to the second and third stage, on timm's weights."""
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file
    from torch.nn import functional as F

    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))

    def unit(x, conv, norm, stride):
        kernel = weights[f"{conv}.weight"]
        x = F.conv2d(x, kernel, None, stride, kernel.shape[-1] // 2)
        names = ("running_mean", "running_var", "weight", "bias")
        return F.batch_norm(x, *(weights[f"{norm}.{name}"] for name in names))

    def block(x, name, stride):
        y = unit(x, f"{name}.conv1", f"{name}.bn1", stride).relu_()
        y = unit(y, f"{name}.conv2", f"{name}.bn2", 1)
        if stride > 1:
            x = unit(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return (x + y).relu_()

    def stages(x):
        found = [F.max_pool2d(unit(x, "conv1", "bn1", 2).relu_(), 3, 2, 1)]
        for stage, stride in ((1, 1), (2, 2), (3, 2)):
            found.append(block(block(found[-1], f"layer{stage}.0", stride), f"layer{stage}.1", 1))
        return found[2:]

    return stages


def _patchcore(stages, good, tested):
    """Each test image's distances to the coreset, (n, 28, 28)."""
    import torch
    from torch.nn import functional as F

    def patches(images):
        pixels = np.stack([resize(np.atleast_3d(each), 224, channels=True) for each in images])
        pixels = (pixels - np.float32([0.485, 0.456, 0.406])) / np.float32([0.229, 0.224, 0.225])
        pooled = [F.avg_pool2d(x, 3, 1, 1) for x in stages(torch.from_numpy(pixels).movedim(3, 1))]
        joined = torch.cat([pooled[0], F.interpolate(pooled[1], 28, mode="bilinear")], dim=1)
        return joined.movedim(1, 3).flatten(0, 2)

    with torch.inference_mode():
        bank = torch.cat([patches(good[n : n + 8]) for n in range(0, len(good), 8)])
        # As in the authors' code, the coreset is chosen in 128 random directions.
        small = bank @ torch.randn(bank.shape[1], 128, generator=torch.Generator().manual_seed(0))
        squares, nearest, chosen = small.square().sum(1), torch.full([len(bank)], np.inf), [0]
        while len(chosen) < len(bank) // 100:
            last = chosen[-1]
            nearest = nearest.minimum(squares - 2 * (small @ small[last]) + squares[last])
            chosen.append(int(nearest.argmax()))
        coreset = bank[chosen]
        batches = (patches(tested[n : n + 8]) for n in range(0, len(tested), 8))
        found = [torch.cdist(batch, coreset).amin(dim=1) for batch in batches]
    return torch.cat(found).reshape(-1, 28, 28).numpy()


@benchmark
def detector():
    _, good, tested, _ = _read("bottles")
    _ours(good[:8], tested[:1], None)
    before, model = peak_megabytes(reset=True), gb.AnomalyDetector()
    seconds = best_time(partial(model.fit, good), 1)
    yield Row("fit, 209 bottles of 256×256", seconds, megabytes=peak_megabytes() - before)
    yield Row("score 83 bottles", best_time(partial(model.score_samples, tested)))
    yield Row("score one bottle", best_time(partial(model.score_samples, tested[:1]), 9), 0.05)
    yield Row("explain one bottle", best_time(partial(model.explain, tested[0]), 9), 0.05)
    large = [resize(image, 1024, channels=True) for image in good[:21]]
    yield Row("fit, 20 bottles of 1024×1024", best_time(partial(model.fit, large[1:]), 1))
    yield Row("score one of 1024×1024", best_time(partial(model.score_samples, large[:1])))


@benchmark
def beside_patchcore():
    stages = _resnet18()
    for corpus in PARTS:
        parts, good, tested, groups = _read(corpus)
        _ours(good[:8], tested[:1], None)
        ours = best_time(partial(_ours, good, tested, groups), 1)
        start = time.perf_counter()
        distances = _patchcore(stages, good, tested)
        theirs = time.perf_counter() - start
        bad = np.array([kind != GOOD for kind in parts.tested.values()])
        maps = ndimage.gaussian_filter(resize(distances, 224), (0, 4, 4))
        areas = f"{image_auc(distances.max(axis=(1, 2)), bad):.3f} ({pixel_auc(maps, parts):.3f})"
        work = f"fit and score, {corpus}, where PatchCore's AUC is {areas}"
        yield Row(work, ours, peers={"PatchCore": theirs}, lead=4)
