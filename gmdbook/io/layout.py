"""What the levels of folders stand for: classes, a split into training and test, or sources."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gmdbook.errors import GmdbookError, check_count

_SPLIT_WORDS = {
    "train": ("train", "training", "trn"),
    "validation": ("val", "valid", "validation", "validate", "dev"),
    "test": ("test", "testing", "tst", "eval", "evaluation", "holdout", "heldout"),
}
_SPLITS = {
    word + tail: split
    for split, words in _SPLIT_WORDS.items()
    for word in words
    for tail in ("", "set", "data", "images")
} | {"trainval": "train"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_LEVEL_ADVICE = "pass class_level= (--class-level): 1 for the outer folders, 2 for those inside"

_Chain = tuple[str, ...]


class Layout(NamedTuple):
    """Each file's ``label``, and any ``split`` and ``group``; and the class folders' paths."""

    columns: dict[str, list[str]]
    class_folders: set[str]


def split_named(name: str) -> str | None:
    """Which of train, validation and test a word of `name` says, as in ``seg_train``."""
    found = [_SPLITS[word] for word in map(str.lower, _WORD.findall(name)) if word in _SPLITS]
    return "train" if "train" in found else found[-1] if found else None


def folder_splits(files: Sequence[str]) -> list[str] | None:
    """Each file's split, if one level of folders gives it."""
    chains = [tuple(file.split("/")[:-1]) for file in files]
    level = _split_level(set(chains))
    return None if level is None else [str(split_named(chain[level])) for chain in chains]


def folder_layout(root: str, name: str, files: Sequence[str], class_level: int | None) -> Layout:
    """Read the labels of `files` from their paths inside the folder `root`, which has this `name`.

    The classes are the outermost folders, apart from a split and from folders that wrap all the
    rest. Where the structure leaves doubt, `class_level` must say which they are, from 1.
    """
    chains = [tuple(file.split("/")[:-1]) for file in files]
    examples = dict(zip(chains, files, strict=True))
    if not any(chains):
        return Layout({"label": [name] * len(files)}, set())
    split_level = _split_level(examples)
    levels = {chain: _telling_levels(chain, split_level) for chain in examples}
    if class_level is None:
        levels = _unwrapped(levels)
        _refuse_doubt(root, levels, split_level)
        at = {chain: own[0] if own else len(chain) for chain, own in levels.items()}
    else:
        at = dict.fromkeys(examples, check_count("class_level", class_level) - 1)
        split_level = None if split_level == class_level - 1 else split_level
    for chain, level in at.items():
        if level >= len(chain):
            hint = "move it" if split_level is None else "name the training folder alone"
            raise GmdbookError(
                f"{root}/{examples[chain]} is in no class folder, so it has no label: {hint}, "
                "or give a table of labels."
            )
    columns = {"label": [chain[at[chain]] for chain in chains]}
    if split_level is not None and (splits := folder_splits(files)):
        columns["split"] = splits
    elif class_level is not None and class_level > 1:
        outer = [split_named(chain[class_level - 2]) for chain in chains]
        if "test" in outer:
            columns["split"] = [split or "train" for split in outer]
    others = {chain: [n for n in own if n != at[chain]] for chain, own in levels.items()}
    if "split" not in columns or split_level is not None:
        sources = _unwrapped(others)
        if all(sources.values()):
            groups = [chain[sources[chain][0]] for chain in chains]
            # A class with one source could never be validated.
            counts = Counter(label for label, _ in set(zip(columns["label"], groups, strict=True)))
            if min(counts.values()) > 1:
                columns["group"] = groups
    return Layout(columns, {"/".join(chain[: level + 1]) for chain, level in at.items()})


def _split_level(chains: Iterable[_Chain]) -> int | None:
    """The first level at which every folder is named as a split, and not all as the same."""
    for level, names in enumerate(zip(*chains, strict=False)):
        splits = set(map(split_named, set(names)))
        if None not in splits and len(splits) > 1:
            return level
    return None


def _telling_levels(chain: _Chain, split_level: int | None) -> list[int]:
    """The levels other than the split's. Archives often double that one, as in train/train."""
    if split_level is None:
        return list(range(len(chain)))
    doubled = chain[split_level + 1 : split_level + 2] == (chain[split_level],)
    end = split_level + 1 + (doubled and len(chain) > split_level + 2)
    return [*range(split_level), *range(end, len(chain))]


def _unwrapped(levels: dict[_Chain, list[int]]) -> dict[_Chain, list[int]]:
    """`levels`, without leading ones at which all images lie in folders of a single name."""
    while all(levels.values()) and len({chain[own[0]] for chain, own in levels.items()}) == 1:
        if all(len(own) == 1 for own in levels.values()):
            break
        levels = {chain: own[1:] for chain, own in levels.items()}
    return levels


def _refuse_doubt(root: str, levels: dict[_Chain, list[int]], split_level: int | None) -> None:
    names = {tuple(chain[n] for n in own[:2]) for chain, own in levels.items() if own}
    outer = sorted({each[0] for each in names})
    splits = [name for name in outer if split_named(name)]
    nested = any(len(each) > 1 and each[0].lower() in _SPLITS for each in names)
    flat = {each[0] for each in names if len(each) == 1}
    if split_level is None and len(outer) > 1 and splits:
        kinds = set(map(split_named, splits))
        if len(kinds) > 1 or nested or (flat and flat.isdisjoint(splits)):
            rest = [name for name in outer if name not in splits]
            raise GmdbookError(
                f"In {root}, the folders {_listed(splits)} look like a split, but {_listed(rest)} "
                f"would not belong to it. Name the training folder alone, or {_LEVEL_ADVICE}."
            )
    inner = Counter(each[1].casefold() for each in names if len(each) > 1)
    shared = sorted(name for name, count in inner.items() if count > 1)
    if shared and len(inner) > 1:
        raise GmdbookError(
            f"In {root}, the classes could be {_listed(outer)}, or the folders that recur inside "
            f"them, {_listed(shared)}: {_LEVEL_ADVICE}."
        )


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:5])) + (", …" if len(names) > 5 else "")
