"""Running a pretrained vision transformer or convolutional network. Importing this loads torch."""

import contextlib
import inspect
import itertools
import json
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from gmdbook.compute.threads import checkpoint
from gmdbook.errors import GmdbookError
from gmdbook.features.pooling import window
from gmdbook.inputs.arrays import Shape

#: What nearly every network was trained with, for a folder that does not say.
_IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
#: The coarsest cells of the usual convolutional networks are this many pixels wide.
_COARSEST_STRIDE = 32

_lock = threading.Lock()
_callers = 0
_users_threads = 1


class _Enough(Exception):
    """Leaves the network once the last layer that was asked for has run."""


class Network:
    """A frozen network, which any number of threads and models share.

    Attributes
    ----------
    depth : how many layers (of a transformer) or stages (of a convolutional network) it has.
    step : the sides of its input are multiples of this many pixels.
    mean, spread : of red, green and blue, from 0 to 1, in the images that it was trained on.
    """

    def __init__(self, folder: Path, name: str) -> None:
        self._call = threading.local()
        accelerator = torch.accelerator.current_accelerator(check_available=True)
        self._device = accelerator or torch.device("cpu")
        self.on_cpu = accelerator is None
        # Not every GPU's driver takes calls from several threads at once.
        self._turn: Any = contextlib.nullcontext() if self.on_cpu else threading.Lock()
        try:
            self._open(folder)
            side = 2 * self.step
            self.summaries(np.zeros((1, side, side, 3), np.float32), 1)
        except Exception as error:  # Whatever a foreign file makes transformers raise.
            cause = str(error).strip().split("\n")[0]
            raise GmdbookError(
                f"The pretrained network {name!r} cannot be used: {cause.rstrip('.')}. It must be "
                "a vision transformer or convolutional network that is built into transformers, "
                "such as 'facebook/dinov2-small' or 'microsoft/resnet-50'."
            ) from error

    def _open(self, folder: Path) -> None:
        with _quiet(), _one_thread():
            model, loaded = transformers.AutoModel.from_pretrained(
                folder,
                use_safetensors=True,
                trust_remote_code=False,
                local_files_only=True,
                output_loading_info=True,
            )
            self._model = getattr(model, "vision_model", model).float().eval().to(self._device)
        # transformers fills gaps with random numbers. Only the pooler's output is never read.
        if gaps := sorted(key for key in loaded["missing_keys"] if "pooler" not in key):
            raise ValueError(f"it has no weights for {gaps[0]}")
        parameters = inspect.signature(self._model.forward).parameters
        if "pixel_values" not in parameters:
            raise ValueError("it does not take images")
        self._options = dict.fromkeys({"interpolate_pos_encoding"} & set(parameters), True)

        config = self._model.config
        self.is_transformer = not hasattr(config, "depths")
        self.depth = config.num_hidden_layers if self.is_transformer else len(config.depths)
        self.step = config.patch_size if self.is_transformer else _COARSEST_STRIDE
        lists = (each for each in self._model.modules() if isinstance(each, torch.nn.ModuleList))
        for layer in next(each for each in lists if len(each) == self.depth):
            layer.register_forward_hook(self._after_layer)

        path = folder / "preprocessor_config.json"
        settings = _IMAGENET | (json.loads(path.read_text("utf-8")) if path.is_file() else {})
        self.mean, self.spread = (
            np.full(3, settings[key], np.float32) for key in ("image_mean", "image_std")
        )

    def resized(self, image: np.ndarray, shape: Shape) -> np.ndarray:
        """`image` (height, width, 3), from 0 to 1, by the bicubic filter that networks expect."""
        if image.shape[:2] == shape:
            return image
        with _one_thread():
            planes = torch.from_numpy(image)[None].permute(0, 3, 1, 2)
            planes = torch.nn.functional.interpolate(planes, shape, mode="bicubic", antialias=True)
        return planes[0].permute(1, 2, 0).numpy().clip(0, 1)

    def maps(self, pixels: np.ndarray, layers: Sequence[int]) -> np.ndarray:
        """The outputs of `layers` for standardised `pixels` (n, height, width, 3), side by side.

        The result is (n, rows, columns, features), on the finest of the layers' grids.
        """
        with self._turn, _one_thread(), torch.inference_mode():
            outputs, _ = self._run(pixels, layers, whole=False)
            if self.is_transformer:
                grids = [self._grid(_standardised(tokens), pixels) for tokens in outputs]
            else:
                finest = max(output.shape[2:] for output in outputs)
                grids = [
                    torch.nn.functional.interpolate(output, finest, mode="bilinear").movedim(1, 3)
                    for output in outputs
                ]
            return torch.cat(grids, dim=3).cpu().numpy()

    def summaries(self, pixels: np.ndarray, centre: float) -> list[np.ndarray]:
        """Descriptions (n, features) of each whole image. See `PretrainedFeatures.summary`."""
        with self._turn, _one_thread(), torch.inference_mode():
            layer = 2 * self.depth // 3 if self.is_transformer else self.depth - 1
            (earlier,), last = self._run(pixels, [max(1, layer)], whole=True)
            if self.is_transformer:
                found = [last[:, 0]]
                grids = [self._grid(tokens, pixels) for tokens in (last, _standardised(earlier))]
            else:
                found, grids = [], [last.movedim(1, 3), earlier.movedim(1, 3)]
            for spread, grid in itertools.product((None, centre), grids):
                weights = torch.from_numpy(window(grid.shape[1:3], spread)).to(self._device)
                found.append((grid * weights[..., None]).sum(dim=(1, 2)))
            return [each.cpu().numpy() for each in found]

    def _run(self, pixels: np.ndarray, layers: Sequence[int], whole: bool) -> tuple[list, Any]:
        """The outputs of `layers`, and if `whole` the network's own."""
        call, last = self._call, None
        call.done, call.outputs = 0, dict.fromkeys(layers)
        call.stop = None if whole else max(layers)
        planes = torch.from_numpy(pixels).to(self._device).permute(0, 3, 1, 2)
        with contextlib.suppress(_Enough):
            last = self._model(pixel_values=planes, **self._options).last_hidden_state
        outputs, call.outputs = call.outputs, None
        return [outputs[layer] for layer in layers], last

    def _after_layer(self, layer: Any, inputs: Any, output: Any) -> None:
        checkpoint()
        call = self._call
        call.done += 1
        if call.done in call.outputs:
            call.outputs[call.done] = output[0] if isinstance(output, tuple) else output
        if call.done == call.stop:
            raise _Enough

    def _grid(self, tokens: torch.Tensor, pixels: np.ndarray) -> torch.Tensor:
        """The patch tokens, which follow the class token and any registers, laid out in place."""
        rows, cols = pixels.shape[1] // self.step, pixels.shape[2] // self.step
        return tokens[:, -rows * cols :].unflatten(1, (rows, cols))


def _standardised(tokens: torch.Tensor) -> torch.Tensor:
    """Tokens grow from layer to layer. With mean 0 and variance 1 each, layers count equally."""
    return torch.nn.functional.layer_norm(tokens, tokens.shape[-1:])


@contextlib.contextmanager
def _one_thread() -> Iterator[None]:
    """Keep torch on the calling thread: ours share out the images, and survive ``fork``."""
    global _callers, _users_threads
    with _lock:
        # The first call on a thread resets its count, so it must come before ours is set.
        current = torch.get_num_threads()
        if _callers == 0:
            _users_threads = current
        _callers += 1
        torch.set_num_threads(1)
    try:
        yield
    finally:
        with _lock:
            _callers -= 1
            torch.set_num_threads(_users_threads)


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Hide transformers' progress bar, and its notes on the classifier weights that go unused."""
    logging = transformers.utils.logging
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()
