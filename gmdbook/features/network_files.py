"""Finding a pretrained network's files, in a folder or on the Hugging Face hub."""

import functools
import hashlib
from pathlib import Path

from gmdbook.errors import GmdbookError, check_path

#: All that is ever fetched: settings as JSON and weights as safetensors, so no code and no pickle.
_FILES = ["config.json", "preprocessor_config.json", "model*.safetensors", "model.*.index.json"]


def find_network(name: str, revision: str | None = None) -> tuple[Path, str | None]:
    """The folder that holds the network `name`, and its revision if it came from the hub.

    The hub is asked only for what is not yet on this computer.
    """
    folder = check_path("pretrained", name)
    if revision is None and folder.is_dir():
        folder = folder.resolve()
    elif folder.is_absolute() or name.startswith(".") or folder.is_file():
        raise GmdbookError(f"The pretrained network {name!r} is not a folder that exists.")
    else:
        folder = _from_hub(name, revision)
        revision = folder.name
    if not _is_whole(folder):
        raise GmdbookError(
            f"The pretrained network {name!r} needs a config.json and weights in model.safetensors."
            " Other weight files are pickles, which can run code, and are not read."
        )
    return folder, revision


def weights_digest(folder: Path) -> str:
    """The SHA-256 digests of the weight files in `folder`, joined."""
    files = [(path, path.stat()) for path in sorted(folder.glob("model*.safetensors"))]
    return " ".join(_digest(path, about.st_size, about.st_mtime_ns) for path, about in files)


@functools.lru_cache(maxsize=64)
def _digest(path: Path, size: int, changed: int) -> str:
    """`size` and `changed` are only there so that a rewritten file is read again."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_whole(folder: Path) -> bool:
    return (folder / "config.json").is_file() and any(folder.glob("model*.safetensors"))


def _from_hub(name: str, revision: str | None) -> Path:
    from huggingface_hub import errors, snapshot_download

    fetch = functools.partial(snapshot_download, name, revision=revision, allow_patterns=_FILES)
    try:
        kept = Path(fetch(local_files_only=True))
        if _is_whole(kept):
            return kept
    except errors.HFValidationError as error:
        raise GmdbookError(
            f"The pretrained network {name!r} is neither a folder nor a name on the Hugging Face "
            "hub, such as 'facebook/dinov2-small'."
        ) from error
    except errors.LocalEntryNotFoundError:
        pass
    try:
        return Path(fetch())
    except Exception as error:  # The client's errors have no common base.
        response = getattr(error, "response", getattr(error.__cause__, "response", None))
        if getattr(response, "status_code", None) in (401, 403, 404):
            wanted = repr(name) + (f" at revision {revision}" if revision else "")
            raise GmdbookError(
                f"The pretrained network {wanted} is not a folder, and the Hugging Face hub does "
                "not offer it. Check the name; a private network needs `hf auth login`."
            ) from error
        raise GmdbookError(
            f"The pretrained network {name!r} is not on this computer, and could not be downloaded "
            f"({type(error).__name__}). Connect once, or name a folder that holds its files."
        ) from error
