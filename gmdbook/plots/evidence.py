"""The parts of a picture that show where an image's evidence lies, and which views decided."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from gmdbook.plots.colours import to_rgb
from gmdbook.plots.lettering import fit_text
from gmdbook.plots.style import BLUE, LABEL_FONTS, ORANGE
from gmdbook.plots.tiles import Tiles

#: Members beyond this many are summed in one bar.
_BARS = 7
#: The colours of evidence for the decision and against it.
_FOR, _AGAINST = np.array([0, 0.55, 1]), np.array([1, 0.55, 0])


def tinted(image: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """`image` in grey, blue where its `evidence` is positive and orange where it is negative."""
    grey = 0.15 + 0.7 * to_rgb(image).mean(axis=2, keepdims=True)
    strength = 0.75 * (evidence / (np.abs(evidence).max() or 1))[..., None]
    return grey + np.abs(strength) * (np.where(strength > 0, _FOR, _AGAINST) - grey)


class EvidenceView:
    """An explanation's ``evidence`` over its image on `map_ax`, and its ``lead`` on `bars_ax`."""

    def __init__(self, map_ax: Axes, bars_ax: Axes, shape: tuple[int, ...]) -> None:
        self.map, self.ax = Tiles(map_ax, 1, 1, shape, limits=(0, 1), lines=0), bars_ax
        self.bars = bars_ax.barh(range(_BARS), np.zeros(_BARS), height=0.7)
        bars_ax.set(ylim=(_BARS - 0.5, -0.5), xlim=(-1, 1))
        bars_ax.set_axis_off()
        self._width = bars_ax.get_position().width * bars_ax.figure.bbox.width / bars_ax.figure.dpi
        look: dict[str, Any] = {"va": "center", "size": 8, "family": LABEL_FONTS}
        beside = bars_ax.get_yaxis_transform()
        self.names = [
            bars_ax.text(0, n, "", ha="right", transform=beside, **look) for n in range(_BARS)
        ]
        self.figures = [bars_ax.text(0, n, "", **look) for n in range(_BARS)]
        self.title = bars_ax.text(
            0.25,
            1.02,
            "",
            ha="center",
            va="bottom",
            family=LABEL_FONTS,
            transform=bars_ax.transAxes,
        )

    def show(self, explanation: xr.Dataset, bars: bool) -> list[Artist]:
        """Draw `explanation`, with or without the `bars`. Return the artists that changed."""
        changed = self.map.show([tinted(explanation.image.values, explanation.evidence.values)])
        self.map.captions[0].set(text="evidence: blue for,\norange against", fontsize=8)
        leads = explanation.lead.to_series().sort_values(key=abs, ascending=False)
        if len(leads) > _BARS:
            leads["all others"] = leads.iloc[_BARS - 1 :].sum()
            leads = leads.iloc[[*range(_BARS - 1), -1]]
        low, high = min(leads.min(), 0), max(leads.max(), 0)
        gap = 0.03 * ((high - low) or 1)
        self.ax.set_xlim(low - gap, high + 8 * gap)
        for n, (bar, name, figure) in enumerate(
            zip(self.bars, self.names, self.figures, strict=True)
        ):
            lead = leads.iloc[n] if n < len(leads) else 0
            bar.set(width=lead, color=BLUE if lead > 0 else ORANGE)
            fit_text(name, leads.index[n] if n < len(leads) else "", 1.6, size=8)
            figure.set(x=max(lead, 0) + gap, text=f"{lead:+.{1 if abs(lead) >= 1 else 2}f}")
            for artist in (bar, name, figure):
                artist.set_visible(bars and n < len(leads))
        title = f"The decision's lead over “{explanation.runner_up.item()}”, in log odds"
        fit_text(self.title, title * bars, 1.4 * self._width, lines=2)
        return [*changed, *self.bars, *self.names, *self.figures, self.title]
