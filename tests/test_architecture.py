"""Imports run one way, and the front doors stay light."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import gmdbook as gb

LAYERS = [
    "errors",
    "values",
    "estimator",
    "atomic",
    "compute",
    "inputs",
    "images",
    "io",
    "distances",
    "search",
    "densities",
    "features",
    "classifiers",
    "invariant",
    "anomaly",
    "detection",
    "evaluation",
    "storage",
    "datasets",
    "experiments",
    "plots",
    "book",
    "cli",
    "__main__",
]
PACKAGE = Path(gb.__file__).parent


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module == "gmdbook":
            yield from (alias.name for alias in node.names if alias.name in LAYERS)
        elif isinstance(node, ast.ImportFrom) and (node.module or "").startswith("gmdbook."):
            yield node.module.split(".")[1]


def test_a_package_imports_only_from_those_before_it():
    upward = []
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        if layer != "__init__":
            later = set(imported_layers(path)) - set(LAYERS[: LAYERS.index(layer) + 1])
            upward += [f"{path.relative_to(PACKAGE)} imports {name}" for name in later]
    assert upward == []


def test_importing_loads_no_heavy_library():
    code = "import sys, gmdbook; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "numba", "scipy", "sklearn", "xarray", "matplotlib"} & set(loaded)


@pytest.mark.parametrize("name", gb.__all__)
def test_every_public_name_exists_and_is_documented(name):
    assert getattr(gb, name).__doc__
    assert f"gb.{name}" in (PACKAGE.parent / "docs" / "api.md").read_text(encoding="utf-8")
