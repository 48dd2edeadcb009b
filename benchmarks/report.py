"""Turning measurements into ratios, and ratios into docs/benchmarks.md."""

import importlib
import json
import os
import re
from itertools import groupby
from pathlib import Path

import threadpoolctl

from benchmarks.harness import Row
from gmdbook.compute import simd

STORED = Path(__file__).with_name("measured.json")
PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
MARK = "<!-- python -m benchmarks --store writes everything below this line. -->"
HEADER = ["work", "time", "peers", "memory", "target"]


def _blas() -> dict:
    pools = [pool for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"]
    return next((pool for pool in pools if "numpy" in pool["filepath"]), pools[0])


def match_vector_width() -> None:
    """Where BLAS is held to AVX2, hold the compiled loops of later processes to it as well."""
    if simd.REGISTER_LANES > 8 and _blas().get("architecture") in ("Haswell", "Zen"):
        os.environ.update(NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="+avx,+avx2,+fma")


def machine() -> str:
    """The processor, the BLAS kernel that P comes from, and the width of our own vectors."""
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    blas, bits = _blas(), 32 * simd.REGISTER_LANES
    kernel = f"{blas['internal_api']}, {blas.get('architecture')} kernel; numba, {bits}-bit vectors"
    return f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else 'a CPU'} ({kernel})"


def cells(row: Row, unit: float) -> list[str]:
    """A row of the table; or, for a row with a case, its work, its case and its one cell."""
    if row.case:
        lead = "".join(f", {min(row.peers.values()) / row.seconds:.1f}×" for _ in row.peers)
        memory = "" if row.megabytes is None else f", {max(0, row.megabytes):.0f} MB"
        return [row.work, row.case, f"{float(f'{row.seconds / unit:.2g}'):g} P{memory}{lead}"]
    peers = "; ".join(
        f"{name} {seconds / unit:.3g} P ({seconds / row.seconds:.1f}×)"
        for name, seconds in row.peers.items()
    )
    targets = []
    if row.target is not None:
        targets.append((f"{row.target:g} P", row.seconds <= row.target * unit))
    if row.lead is not None:
        targets.append(
            (f"{row.lead:.3g}× the peers", min(row.peers.values()) / row.seconds >= row.lead)
        )
    if row.target_megabytes is not None:
        targets.append((f"{row.target_megabytes:g} MB", row.megabytes <= row.target_megabytes))
    verdicts = "; ".join(f"{text}: {'met' if met else '**missed**'}" for text, met in targets)
    memory = "" if row.megabytes is None else f"{row.megabytes:.0f} MB"
    return [row.work, f"{row.seconds / unit:.3g} P", peers, memory, verdicts]


def measure(name: str, unit: float) -> dict:
    """Run one benchmark function, printing its rows as they come."""
    module, function = name.split(".")
    rows = []
    for row in getattr(importlib.import_module(f"benchmarks.{module}"), function)():
        rows.append(cells(row, unit))
        print(" | ".join(filter(None, rows[-1])), flush=True)
    return {"P": round(unit, 2), "machine": machine(), "rows": rows}


def store(name: str, measured: dict) -> None:
    """Replace one function's rows in the stored figures, and write the page from them."""
    stored = json.loads(STORED.read_text()) if STORED.exists() else {}
    stored[name] = measured
    STORED.write_text(json.dumps(stored, indent=1, ensure_ascii=False) + "\n")
    text = PAGE.read_text().partition(MARK)[0] + MARK + "\n"
    for module, names in groupby(sorted(stored, key=_module), key=_module):
        runs = [stored[name] for name in names]
        title = importlib.import_module(f"benchmarks.{module}").__doc__.splitlines()[0].rstrip(".")
        units = "; ".join(sorted({f"{run['P']} s on {run['machine']}" for run in runs}))
        text += f"\n## {title}\n\n`python -m benchmarks {module}`, with P = {units}.\n\n"
        rows = sorted((row for run in runs for row in run["rows"]), key=len)
        text += "\n".join(_table(list(alike)) for _, alike in groupby(rows, key=len))
    PAGE.write_text(text)


def _table(rows: list[list[str]]) -> str:
    header = HEADER
    if len(rows[0]) < len(HEADER):
        found = {(work, case): cell for work, case, cell in rows}
        works, cases = (list(dict.fromkeys(names)) for names in zip(*found, strict=True))
        header = ["work", *cases]
        rows = [[work, *(found.get((work, case), "") for case in cases)] for work in works]
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def _module(name: str) -> str:
    return name.partition(".")[0]
