"""Folders for `width_jobs`, cut from scikit-image's photographs. No setting was chosen on them."""

import numpy as np
import pandas as pd
import skimage.data
from PIL import Image, ImageDraw

from benchmarks.decisions import PHOTOGRAPHS

SCENE_SHAPE, _OBJECTS = (192, 256), 12


def _save(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, quality=95)


def write_classes(folder, count):
    """Colour crops of 48×48 in train/CLASS, a quarter as many in test/CLASS, and groups.csv.

    A class is a photograph, and a group is a cell of a 3×3 grid on it.
    """
    rng, rows = np.random.default_rng(1), []
    photographs = [getattr(skimage.data, name)() for name in PHOTOGRAPHS[:4]]
    for n in range(count + max(4, count // 4)):
        name, photograph, side = PHOTOGRAPHS[n % 4], photographs[n % 4], rng.integers(32, 96)
        room = np.array(photograph.shape[:2]) - side
        top, left = corner = rng.integers(room)
        crop = Image.fromarray(photograph[top : top + side, left : left + side]).resize((48, 48))
        file = f"{'train' if n < count else 'test'}/{name}/{n}.jpg"
        _save(crop.rotate(90 * rng.integers(4)), folder / file)
        rows.append((file, name, f"{name} {3 * corner // room}"))
    pd.DataFrame(rows, columns=["file", "label", "place"]).to_csv(
        folder / "groups.csv", index=False
    )


def write_scenes(folder, count):
    """Scenes of coins on pieces of a photograph, and their boxes in marks.csv."""
    rng, rows = np.random.default_rng(1), []
    ground, coins = skimage.data.coffee(), Image.fromarray(skimage.data.coins()).convert("RGB")
    faces = {"large": coins.crop((16, 97, 74, 155)), "small": coins.crop((80, 106, 124, 146))}
    for n in range(count):
        top, left = rng.integers(np.subtract(ground.shape[:2], SCENE_SHAPE))
        scene = Image.fromarray(ground[top:, left:][: SCENE_SHAPE[0], : SCENE_SHAPE[1]])
        for cell in rng.choice(4 * 6, _OBJECTS, replace=False):
            label = rng.choice(list(faces))
            side = int(rng.integers(26, 34) if label == "large" else rng.integers(16, 22))
            y, x = (42 * np.array(divmod(cell, 6)) + rng.integers(42 - side, size=2)).tolist()
            outline = Image.new("L", (side, side))
            ImageDraw.Draw(outline).ellipse((0, 0, side - 1, side - 1), 255)
            scene.paste(
                faces[label].resize((side, side)).rotate(rng.uniform(0, 360)), (x, y), outline
            )
            rows.append((f"{n}.jpg", label, y, x, side, side))
        _save(scene, folder / f"{n}.jpg")
    columns = ["file", "label", "top", "left", "height", "width"]
    pd.DataFrame(rows, columns=columns).to_csv(folder / "marks.csv", index=False)


def write_parts(folder, count):
    """Shots of one thing at 128×128 in train/good, and as many in test, half with a spot."""
    rng, thing = np.random.default_rng(1), Image.fromarray(skimage.data.astronaut())
    for n, place in enumerate(["train/good"] * count + ["test/good", "test/spot"] * (count // 2)):
        left, top = rng.uniform(90, 102, 2)
        shot = thing.resize((128, 128), box=(left, top, left + 256, top + 256))
        if place == "test/spot":
            ImageDraw.Draw(shot).circle(rng.integers(20, 108, 2).tolist(), 4, "brown")
        pixels = np.asarray(shot) * rng.uniform(0.8, 1) + rng.normal(0, 2, (128, 128, 3))
        _save(Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), folder / place / f"{n}.jpg")
