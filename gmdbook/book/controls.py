"""The sliders, menus and boxes of a panel."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import ipywidgets


def with_readout(control: Any) -> Any:
    """`control` as a panel shows it. A slider over a list gets a label for its value.

    Its own readout invites typing, and then ignores what is typed.
    """
    if not isinstance(control, ipywidgets.SelectionSlider):
        return control
    readout = ipywidgets.Label(layout={"width": "72px", "justify_content": "center"})
    ipywidgets.dlink((control, "label"), (readout, "value"))
    control.readout, control.layout.width = False, "304px"
    return ipywidgets.HBox([control, readout])


def describe(controls: Iterable[Any]) -> str:
    """The values of the controls that are in use, in a line.

    >>> describe([slider(0.5, 0, 1, 0.1, "r"), choice({"∞": 1e9}, label="gamma")])
    'r = 0.5; gamma = ∞'
    """
    parts = []
    for control in controls:
        value = getattr(control, "label", control.value)
        if isinstance(value, float):
            value = f"{value:.3g}"
        if isinstance(value, bool):
            value = "on" if value else "off"
        if isinstance(value, str | int) and value != "" and not getattr(control, "disabled", False):
            parts.append(f"{control.description} = {value}")
    return "; ".join(parts)


def stops(control: Any) -> list[Any]:
    """The values that a sweep visits: a list's options, or a slider's ends and middle."""
    if hasattr(control, "examples"):
        return list(control.examples)
    if hasattr(control, "options"):
        options = [each[1] if isinstance(each, tuple) else each for each in control.options]
        return (
            options if len(options) <= 6 else [options[0], options[len(options) // 2], options[-1]]
        )
    if isinstance(control.value, bool):
        return [False, True]
    middle = control.min + (control.max - control.min) / 2 // control.step * control.step
    places = [control.min, middle, control.max]
    return [control.base**stop for stop in places] if hasattr(control, "base") else places


def _look(label: str) -> dict[str, Any]:
    return {
        "description": label,
        "style": {"description_width": "110px"},
        "layout": {"width": "380px"},
    }


def slider(value: float, low: float, high: float, step: float = 1, label: str = "") -> Any:
    """A slider, of whole numbers if `value` and `step` are. Without `label` it shows its name."""
    whole = isinstance(value, int) and isinstance(step, int)
    kind = ipywidgets.IntSlider if whole else ipywidgets.FloatSlider
    return kind(value=value, min=low, max=high, step=step, **_look(label))


def log_slider(value: float, low: float, high: float, label: str = "") -> Any:
    """A slider from `low` to `high` with ten steps to a factor of ten."""
    ends = {"min": math.log10(low), "max": math.log10(high)}
    return ipywidgets.FloatLogSlider(value=value, step=0.1, **ends, **_look(label))


def choice(options: Iterable[Any], value: Any = None, label: str = "", slide: bool = False) -> Any:
    """A menu, or with `slide` a slider, over values or a mapping from captions to values."""
    listed = list(options.items() if isinstance(options, Mapping) else options)
    kind = ipywidgets.SelectionSlider if slide else ipywidgets.Dropdown
    control = kind(options=listed, **_look(label))
    # A slider that is given its first option as an argument is left without a label.
    if value is not None:
        control.value = value
    return control


def toggle(value: bool = False, label: str = "") -> Any:
    """A check box."""
    return ipywidgets.Checkbox(value=value, **_look(label))


def text(hint: str, label: str = "", examples: Iterable[str] = ()) -> Any:
    """A line of text, which counts once the reader presses Enter or leaves it.

    A sweep types the `examples`.
    """
    line = ipywidgets.Text(placeholder=hint, continuous_update=False, **_look(label))
    line.examples = tuple(examples)
    return line
