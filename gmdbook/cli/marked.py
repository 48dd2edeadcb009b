"""The work of ``fit --marks``."""

from pathlib import Path

import gmdbook as gb
from gmdbook.cli.output import remark
from gmdbook.detection.marked.detector import MarkedDetector


def fit_marked(
    folder: Path,
    marks: Path,
    output: Path,
    label_column: str | None,
    group_column: str | None,
    **settings: object,
) -> None:
    """Learn a `MarkedDetector` with `settings`, save it, and say how well it validated."""
    scenes, tables = gb.read_scenes(folder, marks, label_column, group_column)
    groups = None if group_column is None else [table.group.item() for table in tables]
    model = MarkedDetector().set_params(**settings).fit(scenes, tables, groups)
    output.parent.mkdir(parents=True, exist_ok=True)
    gb.save(model, output)
    figures = model.validation_.to_dataframe()
    remark("  marks  height×width  found  right  count error  (when left out)")
    for label, row in figures.iterrows():
        shares = f"{row.recall:>6.0%} {row.precision:>6.0%} {row.counting_error:>12.0%}"
        remark(f"{row.marks:>7,.0f} {f'{row.height:.0f}×{row.width:.0f}':>13} {shares}  {label}")
    if added := figures.added.sum():
        remark(
            f"The marks seem incomplete, so {added:,} unmarked objects that look like them were "
            "learned too, and count above. If all are marked, add --complete."
        )
    remark(
        f"Learned {figures.marks.sum():,} marks in {len(scenes):,} scene{'s' * (len(scenes) > 1)}, "
        f"with a threshold of {model.threshold_:.2f}: {output}"
    )
