"""Drawing samples class by class. The same call always gives the same draw."""

import numpy as np

from gmdbook.errors import check_count

#: So many samples say something about a class, however rare it is.
_ENOUGH_PER_CLASS = 16


def places_in_runs(keys: np.ndarray) -> np.ndarray:
    """For sorted `keys`, each one's place among its equals."""
    return np.arange(len(keys)) - np.searchsorted(keys, keys)


def least_of_each(values: np.ndarray, keys: np.ndarray, count: int) -> np.ndarray:
    """The positions of the `count` least values for each key, by key and then by value."""
    order = np.lexsort((values, keys))
    return order[places_in_runs(keys[order]) < count]


def ranks_in_class(labels: np.ndarray) -> np.ndarray:
    """Each sample's place, from 0, in a shuffle of its class: (n,)."""
    order = np.random.default_rng(0).permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    ranks = np.empty(len(labels), np.intp)
    ranks[order] = places_in_runs(labels[order])
    return ranks


def stratified_sample(
    labels: np.ndarray, count: int, least: int = 1, equal: bool = False
) -> np.ndarray:
    """The rising positions of up to `count` samples, from the classes in proportion or `equal`.

    A small class gets several places, and at least `least` for as long as there is room. With
    `equal` the classes take turns, and each gets one place even if that passes `count`.
    """
    sizes, ranks = np.bincount(labels), ranks_in_class(labels)
    reserved = max(least, min(_ENOUGH_PER_CLASS, count // len(sizes)))
    count = max(count, int(np.count_nonzero(sizes))) if equal else count
    turns = ranks if equal else np.where(ranks < reserved, 0, ranks / sizes[labels])
    return np.sort(np.lexsort((ranks, labels, turns))[:count])


def deal_groups(
    labels: np.ndarray, groups: np.ndarray, shares: np.ndarray, seed: int = 0
) -> np.ndarray:
    """The part of each sample, (n,), for parts of about these `shares` of every class.

    Each group, the largest first, goes whole to the part that most lacks its classes.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    sizes, class_sizes = np.bincount(groups), np.bincount(labels)
    members = np.split(labels[np.argsort(groups, kind="stable")], np.cumsum(sizes)[:-1])
    order = np.random.default_rng(check_count("seed", seed, 0)).permutation(len(sizes))
    order = order[np.argsort(-sizes[order], kind="stable")]
    lacking, room = np.outer(class_sizes, shares), len(labels) * shares
    parts, empty = np.empty(len(sizes), int), set(range(len(shares)))
    for dealt, group in enumerate(order):
        own = members[group]
        need = (1 / class_sizes[own]) @ lacking[own] + 1e-9 * room / len(labels)
        part = min(empty) if len(empty) == len(order) - dealt else int(need.argmax())
        np.subtract.at(lacking[:, part], own, 1)
        parts[group], room[part] = part, room[part] - len(own)
        empty.discard(part)
    return parts[groups]
