"""The one class behind every live panel."""

import html
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import imagecodecs
import ipywidgets
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from gmdbook.book.captions import is_caption, letter
from gmdbook.book.controls import choice as choice
from gmdbook.book.controls import describe, stops, with_readout
from gmdbook.book.controls import log_slider as log_slider
from gmdbook.book.controls import slider as slider
from gmdbook.book.controls import text as text
from gmdbook.book.controls import toggle as toggle
from gmdbook.book.stills import Still
from gmdbook.compute.progress import silenced
from gmdbook.errors import GmdbookError, check_choice

#: A result that took longer than this is dropped if a control has moved since. Quicker ones are
#: shown, or the picture would freeze for as long as a slider is dragged.
_SLOW_SECONDS = 0.3
# The notice fades in late, so that quick updates do not flicker.
_BUSY = (
    "<style>@keyframes gmdbook-busy {from {opacity: 0}}</style>"
    '<span role="status" style="animation: gmdbook-busy 0.2s 0.25s backwards">Working…</span>'
)

_worker = ThreadPoolExecutor(1, "gmdbook-panel")
# Matplotlib's text layout is shared by all figures and is not thread-safe.
_drawing = threading.RLock()


class Panel(ipywidgets.VBox):
    """Controls above a picture that follows them.

    `compute` takes the controls' values by name and returns a result; it touches no artist.
    `draw` takes that result and updates the artists of `figure`. If it returns the artists that it
    changed, only those are painted again, which is several times faster. It must then leave axis
    limits alone. `footer` turns the result into text to show, and copy, under the picture.
    `beside` puts the controls and that text to the left of the picture.

    A change made from Python is shown before the statement ends, and an error is raised. A change
    made in the browser is worked on in the background. Either way an error appears in the panel.

    >>> from gmdbook.plots.style import figure
    >>> fig, ax = figure()
    >>> (line,) = ax.plot([0, 1], [0, 1])
    >>> def draw(heights):
    ...     line.set_ydata(heights)
    ...     return [line]
    >>> panel = Panel(fig, {"slope": slider(1.0, 0, 1, 0.25)}, lambda slope: [0, slope], draw)
    >>> panel.set(slope=0.5).result
    [0, 0.5]
    >>> panel.at(slope=0.25), panel.result
    ([0, 0.25], [0, 0.5])
    >>> panel.sweep()
    {'slope': 3}
    """

    def __init__(
        self,
        figure: Figure,
        controls: Mapping[str, Any],
        compute: Callable[..., Any],
        draw: Callable[[Any], Iterable[Artist] | None],
        footer: Callable[[Any], str] | None = None,
        beside: bool = False,
    ) -> None:
        self.figure, self.controls = figure, dict(controls)
        self.result: Any = None
        self._compute, self._draw, self._footer = compute, draw, footer
        self._moving: list[Artist] = []
        self._backdrop: Any = None
        self._requests = 0
        self._holding = False
        self._still = Still()
        self._pending: Future[None] | None = None

        width = f"{FigureCanvasAgg(figure).get_width_height()[0]}px"
        self.image = ipywidgets.Image(layout={"width": width, "max_width": "100%"})
        self.status = ipywidgets.HTML(layout={"min_height": "28px"})
        self.text = ipywidgets.HTML()
        for name, control in self.controls.items():
            control.description = control.description or name.replace("_", " ")
            control.observe(self._on_change, "value")
            control.on_msg(self._on_message)
        self._first_values = self.values
        knobs = ipywidgets.Box(
            [with_readout(control) for control in self.controls.values()],
            layout={"flex_flow": "row wrap", "max_width": width},
        )
        parts = [knobs, self.status, self.image, self.text]
        if beside:
            side = ipywidgets.VBox([knobs, self.text, self.status], layout={"flex": "0 0 200px"})
            self.image.layout.min_width = "0"
            parts = [ipywidgets.HBox([side, self.image], layout={"align_items": "flex-start"})]
        super().__init__([*parts, self._still.cover])
        self.add_class("gmdbook-panel")
        self.refresh()

    @property
    def values(self) -> dict[str, Any]:
        """The present value of each control."""
        return {name: control.value for name, control in self.controls.items()}

    @property
    def png(self) -> bytes:
        """The present picture."""
        return bytes(self.image.value)

    def set(self, **values: Any) -> "Panel":
        """Move several controls, and update once."""
        for name in values:
            check_choice("A control's name", name, list(self.controls))
        self._holding = True
        try:
            for name, value in values.items():
                self.controls[name].value = value
        finally:
            self._holding = False
        self.refresh()
        return self

    def at(self, **values: Any) -> Any:
        """The result for these values, with the other controls as they began. Nothing moves."""
        for name in values:
            check_choice("A control's name", name, list(self.controls))
        self.wait()
        return self._compute(**self._first_values | values)

    def refresh(self) -> None:
        """Compute and draw for the present values, now."""
        self._requests += 1
        self.wait()
        self._update(self._requests, self.values)

    def wait(self) -> None:
        """Return once the changes made in the browser have been dealt with."""
        if self._pending is not None:
            self._pending.exception()

    def sweep(self) -> dict[str, int]:
        """Move each control through its range and back. Count the pictures that each one gave."""
        counts = {}
        for name, control in self.controls.items():
            start, pictures = control.value, {self.png}
            for value in stops(control):
                control.value = value
                pictures.add(self.png)
            control.value = start
            counts[name] = len(pictures)
        return counts

    def _on_change(self, change: Any) -> None:
        if self._holding:
            return
        # A widget holds this lock while it applies a message from the browser.
        if not change.owner._property_lock:
            self.refresh()
            return
        self._update_soon()

    def _on_message(self, _control: Any, content: Any, _buffers: Any) -> None:
        # Enter in a line of text counts even if the text is the same: a folder may have changed.
        if content == {"event": "submit"}:
            self._update_soon()

    def _update_soon(self) -> None:
        self._requests += 1
        self.status.value = _BUSY
        self._pending = _worker.submit(self._update, self._requests, self.values)

    def _update(self, request: int, values: dict[str, Any]) -> None:
        if request != self._requests:
            return
        self.status.value = _BUSY
        notice, quiet, start = "", silenced.set(True), time.perf_counter()
        try:
            result = self._compute(**values)
            if request == self._requests or time.perf_counter() - start < _SLOW_SECONDS:
                self._show(result)
        except BaseException as error:
            notice = _error_notice(error)
            raise
        finally:
            silenced.reset(quiet)
            if request == self._requests:
                self.status.value = notice

    def _show(self, result: Any) -> None:
        with _drawing:
            if self._backdrop is None:
                # The first call sets the axes' limits, so only a second can name what will move.
                self._draw(result)
            pixels = self._paint(list(self._draw(result) or ()))
        # One fixed filter takes half the time of Pillow's search for the best.
        png = imagecodecs.png_encode(np.asarray(pixels), level=1, filter=imagecodecs.PNG.FILTER.UP)
        self.result, self.image.value = result, bytes(png)
        footer = "" if self._footer is None else self._footer(result)
        self._still.update(self.png, describe(self.controls.values()), footer)
        if self._footer is not None:
            self.text.value = (
                '<pre style="line-height: 1.35; user-select: all; white-space: pre-wrap; '
                'word-break: normal; overflow-wrap: anywhere">'
                f"{html.escape(footer)}</pre>"
            )

    def _paint(self, moving: list[Artist]) -> Image.Image:
        canvas: Any = self.figure.canvas
        if self._backdrop is None:
            # Images keep their aspect, so their labels settle only in a second pass.
            for _ in range(2):
                self.figure.draw_without_rendering()
            # Laying out costs more than drawing, and would make the axes jump.
            self.figure.set_layout_engine("none")
        if moving and moving == self._moving:
            canvas.restore_region(self._backdrop)
        else:
            shown = [artist for artist in moving if artist.get_visible()]
            for artist in shown:
                artist.set_visible(False)
            canvas.draw()
            for artist in shown:
                artist.set_visible(True)
            self._moving, self._backdrop = moving, canvas.copy_from_bbox(self.figure.bbox)
        captions: list[Any] = []
        for artist in sorted(moving, key=Artist.get_zorder):
            if is_caption(artist):
                captions.append(artist)
            else:
                self.figure.draw_artist(artist)
        picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        for caption in captions:
            letter(picture, caption, self.figure.dpi)
        return picture

    def _ipython_display_(self) -> None:
        self._still.display(self)


def rescaled(ax: Axes, low: float, high: float) -> bool:
    """Set the vertical range of `ax`. If that changes it, a panel's ``draw`` must return None."""
    changed = ax.get_ylim() != (low, high)
    ax.set_ylim(low, high)
    return changed


def _error_notice(error: BaseException) -> str:
    kind = "" if isinstance(error, GmdbookError) else f"{type(error).__name__}: "
    return (
        '<div role="alert" style="border-left: 4px solid #D55E00; padding-left: 8px">'
        f"<b>The picture is not up to date.</b> {html.escape(kind + str(error))}</div>"
    )
