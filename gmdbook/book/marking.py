"""A panel on which the reader boxes some objects, sees the rest found, and corrects them."""

import html
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets
import numpy as np
import traitlets

from gmdbook.book.marked_folder import Box, MarkedFolder, as_table
from gmdbook.book.stills import Still
from gmdbook.compute.progress import silenced
from gmdbook.detection.marked.boxes import clipped
from gmdbook.errors import GmdbookError
from gmdbook.inputs.marks import UNNAMED
from gmdbook.io.marks import read_scene
from gmdbook.io.reading import PathLike
from gmdbook.io.writing import reads_back
from gmdbook.plots.colours import thumbnail_uri
from gmdbook.plots.scenes import class_colour, plot_detections

#: A larger scene is sent to the browser shrunk to this side. Its boxes keep their own pixels.
_SHOWN_SIDE = 3000
_HELP = (
    "Drag to box an object. Click a dashed box to accept it. Click a box, then drag it or its "
    "corners. Right-click to remove one."
)


class Canvas(anywidget.AnyWidget):
    """A scene with boxes. It sends ``{"action": "draw", "click" or "remove", "id": ...}``."""

    _esm = Path(__file__).with_name("marking.js").read_text(encoding="utf-8")
    scene = traitlets.Int(0).tag(sync=True)
    image = traitlets.Unicode("").tag(sync=True)
    shape: Any = traitlets.List([1, 1]).tag(sync=True)
    boxes: Any = traitlets.List([]).tag(sync=True)
    selected = traitlets.Int(0).tag(sync=True)
    zoom = traitlets.Float(1.0).tag(sync=True)


class Marker(ipywidgets.VBox):
    """Mark the scenes of `folder` in JupyterLab, for ``gmdbook fit FOLDER --marks TABLE``.

    Each change is saved to the CSV file `table` at once, whole or not at all, and a later panel
    goes on from there. Suggestions are saved only once they are accepted. `classes` are offered
    as labels. `start` names other marks, in any format of `gmdbook.read_scenes`, to begin from.

    The buttons are also methods: `draw`, `find`, `accept`, `remove`, `relabel`, `undo`
    and `declare_empty`.
    """

    def __init__(
        self,
        folder: PathLike,
        table: PathLike = "marks.csv",
        classes: Sequence[str] = (),
        start: PathLike | None = None,
    ) -> None:
        self.store, self.canvas, self._still = MarkedFolder(folder, table, start), Canvas(), Still()
        marked = sorted({box.label for boxes in self.store.marks.values() for box in boxes})
        offered = [classes] if isinstance(classes, str) else map(str, classes)
        self._classes = list(dict.fromkeys([*offered, *marked])) or [UNNAMED]
        self._suggested: list[Box] = []
        self._refused: dict[str, list[Box]] = {}
        short = {"style": {"description_width": "initial"}, "layout": {"width": "240px"}}
        self.file = ipywidgets.Dropdown(options=self.store.files, description="scene", **short)
        self.label = ipywidgets.Combobox(self._classes[0], description="class", **short)
        zoom = ipywidgets.FloatSlider(1, min=1, max=8, step=0.5, description="zoom", **short)
        self.threshold = ipywidgets.FloatSlider(
            0.4, min=0.02, max=0.98, step=0.02, description="threshold", **short
        )
        self.legend, self.status = ipywidgets.HTML(), ipywidgets.HTML(_HELP)
        actions = {
            "Find the rest": self.find,
            "Accept all": self.accept,
            "Remove": self.remove,
            "Give class": self.relabel,
            "Undo": self.undo,
            "No objects here": self.declare_empty,
        }
        buttons = [self._button(text, action) for text, action in actions.items()]
        ipywidgets.link((zoom, "value"), (self.canvas, "zoom"))
        self.file.observe(lambda _: self._guarded(self._open), "value")
        self.threshold.observe(lambda _: self._show(), "value")
        self.canvas.on_msg(lambda _, message, __: self._guarded(lambda: self._obey(message)))
        rows = [self.file, self.label, zoom], [*buttons, self.threshold]
        bars = [ipywidgets.Box(row, layout={"flex_flow": "row wrap"}) for row in rows]
        super().__init__([*bars, self.canvas, self.legend, self.status, self._still.cover])
        self.add_class("gmdbook-marker")
        self._open()

    @property
    def marks(self) -> tuple[Box, ...]:
        """The marks of the scene that is shown."""
        return self.store.marks.get(self.file.value, ())

    @property
    def suggestions(self) -> list[Box]:
        """The dashed boxes: those suggested with a confidence above the threshold."""
        return [box for box in self._suggested if box.confidence > self.threshold.value]

    def draw(self, top: float, left: float, height: float, width: float, id: int = 0) -> None:
        """Add a mark of the present class, or move the mark with this `id`."""
        place = clipped(np.rint([[top, left, height, width]]), self.canvas.shape)[0].tolist()
        if min(place[2:]) < 2:
            return
        if id:
            self._change([box._replace(place=place) if box.id == id else box for box in self.marks])
        else:
            self._change([*self.marks, Box(next(self.store.ids), self._present_class(), place)])

    def find(self) -> None:
        """Learn from the marks of all scenes, and suggest this scene's other objects."""
        self.status.value = '<span role="status">Learning from the marks…</span>'
        self._suggested = self.store.suggest(
            self.file.value, self._refused.get(self.file.value, [])
        )
        self.threshold.value = getattr(self.store.detector, "threshold_", self.threshold.value)
        self.status.value = _HELP
        self._show()

    def accept(self, id: int = 0) -> None:
        """Make marks of all suggestions, or of the one with this `id`."""
        if chosen := [box for box in self.suggestions if id in (0, box.id)]:
            self._change([*self.marks, *chosen])

    def remove(self, id: int | None = None) -> None:
        """Remove the mark or the suggestion with this `id`; by default, the selected one."""
        id = self.canvas.selected if id is None else id
        gone = [box for box in (*self.marks, *self._suggested) if box.id == id]
        if any(box.id == id for box in self.marks):
            self._change([box for box in self.marks if box.id != id] or None)
        self._refused.setdefault(self.file.value, []).extend(gone)
        self._suggested = [box for box in self._suggested if box.id != id]
        self._show()

    def relabel(self) -> None:
        """Give the selected mark the present class."""
        label, id = self._present_class(), self.canvas.selected
        if not any(box.id == id for box in self.marks):
            raise GmdbookError("Click a box first.")
        self._change([box._replace(label=label) if box.id == id else box for box in self.marks])

    def undo(self) -> None:
        """Take back the last change, and show its scene."""
        self.file.value = self.store.undo() or self.file.value
        self._show()

    def declare_empty(self) -> None:
        """Record that this scene shows background alone."""
        if self.marks:
            raise GmdbookError("This scene has marks. Remove them first.")
        self._suggested = []
        self._change([])

    def _obey(self, message: dict[str, Any]) -> None:
        id = int(message["id"])
        # A box that was drawn just before the scene changed belongs to the earlier one.
        if message["action"] == "draw" and message["scene"] == self.file.index:
            top, left, height, width = message["place"]
            self.draw(top, left, height, width, id)
        elif message["action"] == "remove":
            self.remove(id)
        elif message["action"] == "click":
            if id:
                self.accept(id)
            self.canvas.selected = id

    def _present_class(self) -> str:
        label = " ".join(self.label.value.split())
        if not reads_back(label):
            raise GmdbookError(f"Type the name of a class. A table cannot hold {label!r}.")
        return label

    def _change(self, boxes: list[Box] | None) -> None:
        self.store.change(self.file.value, boxes)
        kept = {box.id for box in self.marks}
        self._suggested = [box for box in self._suggested if box.id not in kept]
        self._show()

    def _open(self) -> None:
        self._suggested, self.canvas.scene, self.canvas.boxes = [], -1, []
        self.canvas.image = ""
        self._image = read_scene(self.store.folder, self.file.value).values
        step = max(1, max(self._image.shape) // _SHOWN_SIDE)
        with self.canvas.hold_sync():
            self.canvas.image = thumbnail_uri(self._image[::step, ::step], side=_SHOWN_SIDE)
            self.canvas.scene, self.canvas.shape = self.file.index, list(self._image.shape[:2])
            self.canvas.selected = 0
            self._show()

    def _show(self) -> None:
        marks, suggestions = self.marks, self.suggestions
        self._classes = list(dict.fromkeys([*self._classes, *(box.label for box in marks)]))
        self.label.options = self._classes
        colours = {label: class_colour(n) for n, label in enumerate(self._classes)}
        self.canvas.boxes = [
            box._asdict() | {"colour": colours[box.label], "suggested": n >= len(marks)}
            for n, box in enumerate([*marks, *suggestions])
        ]
        marked, more = (Counter(box.label for box in boxes) for boxes in (marks, suggestions))
        entries = [
            f'<span style="color: {colour}">■</span> {html.escape(label)}: {marked[label]} marked'
            + f", {more[label]} suggested" * bool(more[label])
            for label, colour in colours.items()
        ]
        table = html.escape(self.store.table.name)
        entries.append(f"{len(self.store.marks)} of {len(self.store.files)} scenes in {table}")
        self.legend.value = f'<div class="tex2jax_ignore">{" &ensp; ".join(entries)}</div>'

    def _button(self, text: str, action: Callable[[], None]) -> ipywidgets.Button:
        button = ipywidgets.Button(description=text, layout={"width": "auto"})
        button.on_click(lambda _: self._guarded(action))
        return button

    def _guarded(self, action: Callable[[], None]) -> None:
        """Do what the browser asked for. JupyterLab would hide an error, so the panel shows it."""
        self.status.value, quiet = _HELP, silenced.set(True)
        try:
            action()
        except Exception as error:
            self.status.value = (
                '<div role="alert" style="border-left: 4px solid #D55E00; padding-left: 8px">'
                f"<b>Not done.</b> {html.escape(str(error))}</div>"
            )
            if not isinstance(error, GmdbookError):
                raise
        finally:
            silenced.reset(quiet)

    def _ipython_display_(self) -> None:
        found, marks = as_table(self.suggestions), as_table(self.marks)
        picture: Any = plot_detections(self._image, marks, found, classes=self._classes)
        self._still.update(picture._repr_png_(), "marks solid, suggestions dashed")
        self._still.display(self)
