"""The labelling bench as a widget for JupyterLab."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import anywidget
import numpy as np
import traitlets
import xarray as xr

from gmdbook.compute.progress import silenced, task
from gmdbook.errors import GmdbookError, check_count, check_path
from gmdbook.io.label_tables import table_columns
from gmdbook.io.layout import folder_layout
from gmdbook.io.listing import find_images
from gmdbook.io.reading import PathLike
from gmdbook.io.tables import read_table
from gmdbook.labelling.collection import Collection
from gmdbook.labelling.estimate import Estimate
from gmdbook.labelling.label_file import LabelFile
from gmdbook.labelling.session import Card, Session
from gmdbook.plots.pages import percent, render_body

#: Subfolders of these names hold images without labels.
_NO_CLASS = re.compile(
    r"(un|not.?|to.?)(label+(ed)?|sort(ed)?|classif(y|ied))|unknown|to.?do", re.I
)
_MOST_BATCH = 200


class LabellingBench(anywidget.AnyWidget):
    """Label a folder's images in JupyterLab, with suggestions from a model that learns meanwhile.

    Parameters
    ----------
    folder : images, in any subfolders. They are only read.
    labels : the CSV that is written after each change, and that ``gmdbook fit --labels`` reads. By
        default it is ``FOLDER-labels.csv``, beside the folder. If it exists, work goes on from it.
    classes : names to offer from the start. More can be added on the bench.
    start : the labels until that CSV exists: "folders", for the names of the subfolders that images
        lie in, if there are two or more; a table, which is only read; or None.
    batch : how many images are shown at a time.

    Examples
    --------
    >>> import tempfile
    >>> from PIL import Image
    >>> with tempfile.TemporaryDirectory() as home:
    ...     Path(home, "scans").mkdir()
    ...     for n in range(6):
    ...         Image.effect_noise((24, 24), 10 + 80 * (n % 2)).save(f"{home}/scans/{n}.png")
    ...     bench = LabellingBench(f"{home}/scans")
    ...     bench.label({"0.png": "smooth", "1.png": "rough"})
    ...     print(bench.path.name, bench.labels, len(bench.offered))
    scans-labels.csv {'0.png': 'smooth', '1.png': 'rough'} 4
    """

    _esm = Path(__file__).with_name("bench.js").read_text(encoding="utf-8")
    _css = Path(__file__).with_name("bench.css").read_text(encoding="utf-8")
    _view = traitlets.Dict().tag(sync=True)
    _pictures = traitlets.Dict().tag(sync=True)

    @task("Opening the bench")
    def __init__(
        self,
        folder: PathLike,
        labels: PathLike | None = None,
        *,
        classes: Iterable[str] = (),
        start: PathLike | None = "folders",
        batch: int = 20,
    ) -> None:
        super().__init__()
        if isinstance(classes, str):
            raise GmdbookError(f"classes must be a list of names; got {classes!r}.")
        batch, root = check_count("batch", batch, most=_MOST_BATCH), check_path("folder", folder)
        root, files = root.resolve(), find_images(root)
        path = (
            root.parent / f"{root.name}-labels.csv"
            if labels is None
            else check_path("labels", labels)
        )
        first = {} if path.exists() else _first_labels(root, files, start)
        table = LabelFile(path, first)
        remarks = _check_rows(table, files)
        images = Collection(root, files)
        for file in first.keys() - images.positions.keys():
            del first[file]
        if first and start == "folders":
            remarks.append(
                "The labels are the subfolders' names. If those are no classes, pass start=None."
            )
        if images.left_out:
            remarks.append(f"Files left out: {len(images.left_out):,}. {images.left_out[0]}")
        #: The CSV that holds the labels.
        self.path = table.path
        self._session, self._answers = Session(images, table, classes, batch), 0
        self._show(" ".join(remarks))
        self.on_msg(self._receive)

    @property
    def labels(self) -> dict[str, str]:
        """The label of each file that has one."""
        return dict(self._session.labels)

    @property
    def offered(self) -> dict[str, str]:
        """The files of the present batch that wait for a label, each with its suggestion or ""."""
        cards = self._session.cards["label"]
        return {card.file: card.suggestion for card in cards if not self._session.is_done(card)}

    @property
    def suggested(self) -> dict[str, str]:
        """The likeliest label of each unlabelled file, or of one among copies."""
        session = self._session
        estimate = Estimate(session.images, session.labels, session.skipped, session.images.files)
        return {file: label for file, (label, _) in estimate.suggestions().items()}

    @property
    def doubted(self) -> dict[str, str]:
        """The files whose labels are doubted most, each with the class that it looks more like."""
        cards = self._session.cards["doubts"]
        return {card.file: card.suggestion for card in cards if not self._session.is_done(card)}

    @property
    def held_out(self) -> xr.Dataset | None:
        """The leave-one-out `outcome` on the labelled images; None until a class has two."""
        return self._session.estimate.held_out

    def label(self, labels: Mapping[str, str]) -> None:
        """Give files, named by their paths inside the folder, these labels, as a click would."""
        self._session.label(labels)
        self._show()

    def undo(self) -> None:
        """Take back the last change that was made on this bench."""
        self._session.undo()
        self._show()

    def _receive(self, _: Any, message: dict[str, Any], buffers: Any) -> None:
        """Do what the page asks. A fault is shown there, since nobody would see it raised."""
        session = self._session
        actions = {
            "label": lambda pairs: session.label(dict(pairs)),
            "skip": session.skip,
            "add": session.add_class,
            "next": session.next_batch,
            "undo": lambda _: session.undo(),
        }
        self._answers += 1
        notice, quiet = "", silenced.set(True)
        try:
            actions[message["action"]](message.get("value"))
        except Exception as error:
            notice = str(error) if isinstance(error, GmdbookError) else f"Failed: {error!r}"
        finally:
            # The page waits for its answer, also if the kernel was interrupted.
            silenced.reset(quiet)
            self._show(notice)

    def _show(self, notice: str = "") -> None:
        session = self._session
        counts, total = Counter(session.labels.values()), len(session.images.files)
        shown = {card.file for cards in session.cards.values() for card in cards}
        command = ["gmdbook", "fit", session.images.folder, "--labels", self.path, "-o", "model.nc"]
        with self.hold_sync():
            self._pictures = {file: session.images.picture(file) for file in sorted(shown)}
            self._view = {
                "progress": f"{len(session.labels):,} of {total:,} labelled"
                + f", {len(session.skipped):,} skipped" * bool(session.skipped),
                "error": self._error_text(),
                "notice": notice or session.notice,
                "classes": [[name, counts[name]] for name in session.classes],
                "cards": {
                    tab: list(map(self._card, cards)) for tab, cards in session.cards.items()
                },
                "canUndo": bool(session.steps),
                "command": shlex.join(map(str, command)),
                "answers": self._answers,
            }

    def _card(self, card: Card) -> dict[str, Any]:
        mark, done = self._session.mark(card.file), self._session.is_done(card)
        return {**vars(card), "mark": mark._asdict(), "done": done}

    def _error_text(self) -> str:
        result, expected = self.held_out, self._session.estimate.expected_error
        if result is None:
            return "Label a few images of each class. Suggestions start with the second class."
        error, low, high = (percent(result[name].item()) for name in ("error", "low", "high"))
        text = f"Error on the labelled images, each left out in turn: {error} ({low} to {high})."
        if np.isnan(expected):
            return text
        return f"{text} The bench picks hard ones; on the others it expects about {expected:.0f}%."

    def _repr_mimebundle_(self, **kwargs: Any) -> Any:
        # A reader without a kernel sees the batch as a still.
        data, metadata = super()._repr_mimebundle_(**kwargs) or ({}, {})
        cards = [
            (self._pictures[file], [f"{suggestion}?"] * bool(suggestion), file)
            for file, suggestion in self.offered.items()
        ]
        still = render_body("bench.html", view=self._view, cards=cards)
        return {**data, "text/plain": repr(self), "text/html": str(still)}, metadata

    def __repr__(self) -> str:
        return f"Labelling bench: {self._view.get('progress')}"


def _first_labels(folder: Path, files: list[str], start: PathLike | None) -> dict[str, str]:
    """The labels that `start` gives."""
    if start is None:
        return {}
    if start != "folders":
        columns = table_columns(read_table(start, folder, files), None, None)
        if "label" not in columns:
            raise GmdbookError(f"{start} names the files, but has no column of labels.")
        return columns["label"]
    sorted_files = [
        file
        for file in files
        if "/" in file and not any(map(_NO_CLASS.fullmatch, file.split("/")[:-1]))
    ]
    try:
        names = folder_layout(str(folder), folder.name, sorted_files, None).columns["label"]
    except GmdbookError:
        return {}
    return dict(zip(sorted_files, names, strict=True)) if len(set(names)) > 1 else {}


def _check_rows(table: LabelFile, files: list[str]) -> list[str]:
    """Refuse the table of another folder. Return a remark on rows whose files are gone."""
    rows = table.read().rows.keys()
    missing = sorted(rows - set(files))
    if missing and len(missing) == len(rows):
        raise GmdbookError(
            f"{table.path} names no image by its path inside this folder, such as {files[0]}. "
            "Name a new file as labels=. To go on from this table, give it as start=."
        )
    return [
        f"Rows kept for files that are gone: {len(missing):,}, such as {file}."
        for file in missing[:1]
    ]
