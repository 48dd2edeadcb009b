"""Imports run one way, and the front doors stay light."""

import ast
import functools
import graphlib
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import gmdbook as gb

LAYERS = [
    "errors",
    "values",
    "atomic",
    "compute",
    "estimator",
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
    "labelling",
    "book",
    "cli",
    "__main__",
]
PACKAGE = Path(gb.__file__).parent


def module_name(path):
    parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


FILES = {module_name(path): path for path in PACKAGE.rglob("*.py")}


@functools.cache
def nodes(path):
    return list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))


@functools.cache
def lazy_names(package):
    """The module behind each name that a package's stub lists."""
    stub = FILES[package].with_suffix(".pyi")
    imports = [n for n in nodes(stub) if isinstance(n, ast.ImportFrom)] if stub.exists() else []
    return {each.name: f"{package}.{n.module or each.name}" for n in imports for each in n.names}


def used_names(path):
    """Each dotted name in the package that a file imports, or reaches as ``gb.name``.

    Imports inside functions, and those for type checking, count too.
    """
    for node in nodes(path):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name | ast.Attribute):
            first, _, rest = ast.unparse(node).partition(".")
            yield from [f"gmdbook.{rest}"] if first in ("gb", "gmdbook") else []


def defining_module(name):
    module = "gmdbook"
    for part in name.split(".")[1:]:
        if f"{module}.{part}" not in FILES:
            return lazy_names(module).get(part, module)
        module += f".{part}"
    return module


@functools.cache
def imports():
    """For each module, the package's other modules that it uses."""
    return {
        module: {defining_module(name) for name in used_names(path) if name.startswith("gmdbook.")}
        - {module, "gmdbook"}
        for module, path in FILES.items()
    }


def test_a_package_imports_only_from_those_before_it():
    def layer(module):
        return LAYERS.index(module.split(".")[1])

    pairs = [(module, other) for module, used in imports().items() for other in used]
    assert ("gmdbook.cli.fit", "gmdbook.storage") in pairs
    assert [(module, other) for module, other in pairs if layer(other) > layer(module)] == []


def test_no_files_import_each_other_in_a_circle():
    graphlib.TopologicalSorter(imports()).prepare()  # Its error lists the circle.


def test_no_file_imports_a_private_name():
    private = [
        f"{module} uses {name}"
        for module, path in FILES.items()
        for name in used_names(path)
        if name.startswith("gmdbook.") and re.search(r"\._[a-z]", name, re.IGNORECASE)
    ]
    assert private == []


def test_the_command_line_reaches_no_private_attribute():
    private = [
        f"{path.name} uses {ast.unparse(node)}"
        for path in (PACKAGE / "cli").glob("*.py")
        for node in nodes(path)
        if isinstance(node, ast.Attribute) and re.match(r"(?!self\.).*\._[a-z]", ast.unparse(node))
    ]
    assert private == []


def test_importing_loads_no_heavy_library():
    code = "import sys, gmdbook; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "numba", "scipy", "sklearn", "xarray", "matplotlib"} & set(loaded)


@pytest.mark.parametrize("name", gb.__all__)
def test_every_public_name_exists_and_is_documented(name):
    assert getattr(gb, name).__doc__
    assert f"gb.{name}" in (PACKAGE.parent / "docs" / "api.md").read_text(encoding="utf-8")


def test_pip_and_conda_install_the_same_versions():
    project = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text("utf-8"))["project"]
    conda = (PACKAGE.parent / "environment.yml").read_text("utf-8").replace("-base>", ">")
    bounds = set(re.findall(r"- (\S+>=\S+)", conda)) - {f"python{project['requires-python']}"}
    assert bounds == {each for each in project["dependencies"] if ">=" in each}
