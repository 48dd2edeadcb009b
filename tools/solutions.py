"""Turning a chapter's folded solutions into code that proves them against their checks.

An exercise is four cells: the task, a cell tagged "exercise" to work in, a cell tagged
"exercise-check" that ends in ``book.check_answer(...)``, and the folded solution.
"""

import ast
import re

from nbformat import NotebookNode


def proof(notebook: NotebookNode) -> list[str]:
    """Lines that run each solution, and assert that its check says "Right"."""
    lines = []
    checks = [
        place
        for place, cell in enumerate(notebook.cells)
        if "exercise-check" in cell.metadata.get("tags", [])
    ]
    for number, place in enumerate(checks, 1):
        work, check, solution = notebook.cells[place - 1 : place + 2]
        code = "".join(re.findall(r"```python\n(.*?)```", solution.source, re.DOTALL))
        if work.metadata.get("tags") != ["exercise"] or "<details>" not in solution.source:
            raise ValueError(f"Exercise {number} needs a cell to work in, and a folded solution.")
        *steps, verdict = map(ast.unparse, ast.parse(check.source).body)
        claim = f"assert verdict.right, f'Exercise {number}: {{verdict}}'"
        lines += "\n".join([code, *steps, f"verdict = {verdict}", claim]).splitlines()
    return lines
