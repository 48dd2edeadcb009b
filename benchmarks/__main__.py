"""Run the benchmarks: ``python -m benchmarks [--store] [MODULE[.FUNCTION]...]``."""

import argparse
import compileall
import importlib
import multiprocessing
import pkgutil
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks import report
from benchmarks.harness import time_unit


def declared(wanted: list[str]) -> list[str]:
    """The ``module.function`` names that match `wanted`, or all of them."""
    names = []
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        asked = [name for name in wanted if name.partition(".")[0] == module.name]
        if module.name.startswith("_") or (wanted and not asked):
            continue
        members = vars(importlib.import_module(f"benchmarks.{module.name}"))
        found = [f"{module.name}.{k}" for k, v in members.items() if hasattr(v, "is_benchmark")]
        names += [name for name in found if not asked or module.name in asked or name in asked]
    return names


def main() -> int:
    """Print each row as it is measured. The status is 1 if a benchmark could not run."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--store", action="store_true", help="rewrite docs/benchmarks.md")
    arguments = parser.parse_args()
    names, failed = declared(arguments.names), False
    if not names:
        parser.error(f"no benchmark matches {arguments.names}")
    report.match_vector_width()
    # As pip does on installing. Without bytecode, each command would first compile the sources.
    compileall.compile_dir(Path(__file__).parents[1] / "gmdbook", quiet=1)
    unit = time_unit()
    print(f"P = {unit:.3f} s", flush=True)
    for name in names:
        try:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                rows = process.submit(report.measure, name, unit).result()
        except Exception:
            traceback.print_exc()
            failed = True
            continue
        if arguments.store:
            report.store(name, rows)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
