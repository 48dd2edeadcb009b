"""Break each chapter's method, and make sure that its check cell notices.

python tools/break_chapters.py [PREFIX ...]
"""

import sys

import nbformat
from nbclient.exceptions import CellExecutionError
from refresh_chapters import CHAPTERS, run

PRELUDE = """
import gmdbook as gb

def rewire(owner, name, fault):
    sound = getattr(owner, name)
    setattr(owner, name, lambda *args, **kwargs: fault(sound, *args, **kwargs))

def overrule(owner, method, **settings):
    def fault(sound, self, *args):
        vars(self).update(settings)
        return sound(self, *args)

    rewire(owner, method, fault)
"""
NO_TANGENTS = """
from gmdbook.distances import tangent
tangent.write_tangents = lambda *args: args[-1][:, 1:].fill(0)
"""
NO_GAMMA = "rewire(gb.Tangent, 'bind', lambda bind, d, space: bind(d.replace(gamma=1e6), space))"
MISPLACED = (
    "rewire(gb.InvariantClassifier, '_working', lambda f, m, rows: f(m, rows[:, ::-1].copy()))"
)

FAULTS = [
    ("00", "new images are turned upside down", MISPLACED),
    ("01", "LDA has no shrinkage", "overrule(gb.LDA, 'fit_checked', shrinkage=0)"),
    ("02", "folds ignore groups", "rewire(gb.evaluation, 'k_fold', lambda f, *a, **_: f(*a))"),
    ("03", "the tangents are zero", NO_TANGENTS),
    ("04", "MMI does not move", "overrule(gb.MixtureClassifier, '_fit', h=1e6)"),
    ("05", "the tangents are zero", NO_TANGENTS),
    ("05", "patches are one pixel", "overrule(gb.Distortion, 'bind', context=0, gradients=False)"),
    (
        "06",
        "test copies are left out",
        "overrule(gb.VirtualData, '_fit', test=gb.Rotations(1e-6, 4))",
    ),
    ("07", "γ is ignored", NO_GAMMA),
    ("08", "there is no handicap", "overrule(gb.Detector, '__post_init__', handicap=None)"),
    ("09", "the tangents are zero", NO_TANGENTS),
    ("10", "new images are turned upside down", MISPLACED),
    (
        "11",
        "exact shifts are not made",
        "gb.ShiftManifold.bind = staticmethod(gb.Euclidean().bind)",
    ),
    ("12", "the tangents are zero", NO_TANGENTS),
    ("B", "γ is ignored", NO_GAMMA),
    ("D", "the tangents are zero", NO_TANGENTS),
]


def verdict(prefix: str, fault: str) -> str:
    """What becomes of the chapter when `fault` is run before it."""
    notebook = nbformat.read(next(CHAPTERS.glob(f"{prefix}_*.ipynb")), 4)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(PRELUDE + fault))
    try:
        run(notebook)
    except CellExecutionError as error:
        return "noticed" if error.ename == "AssertionError" else f"{error.ename}: {error.evalue}"
    return "NOT noticed"


def main(prefixes: list[str]) -> int:
    verdicts = []
    for prefix, description, fault in FAULTS:
        if prefix in prefixes or not prefixes:
            verdicts.append(verdict(prefix, fault))
            print(f"{prefix}, {description}: {verdicts[-1]}", flush=True)
    return int(set(verdicts) != {"noticed"})


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
