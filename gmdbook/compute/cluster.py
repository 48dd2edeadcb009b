"""Working on a Dask cluster. This module needs the ``dask`` extra."""

import contextlib
import functools
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import distributed
import joblib

from gmdbook.errors import GmdbookError

_CONNECT_SECONDS = 10


@contextlib.contextmanager
def connected(address: str) -> Iterator[None]:
    """Send joblib's work to the scheduler at `address`."""
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise GmdbookError(f"No Dask scheduler answers at {address}.") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError as error:
            raise GmdbookError(f"The Dask scheduler at {address} has no workers.") from error
        with joblib.parallel_config("dask"):
            yield


@contextlib.contextmanager
def on_every_worker(client: distributed.Client, value: Any) -> Iterator[Callable[[], Any]]:
    """Keep `value` on each worker, and yield a function that returns it there.

    Unlike scattered data, a plugin also reaches workers that join or restart later.
    """
    name = f"gmdbook-{uuid.uuid4().hex}"
    try:
        client.register_plugin(_Holder(value), name)
        yield functools.partial(_held, name)
    finally:
        # A worker may have died, or the client may have closed on an interruption.
        with contextlib.suppress(Exception):
            client.unregister_worker_plugin(name)


class _Holder(distributed.WorkerPlugin):
    def __init__(self, value: Any) -> None:
        self.value = value


def _held(name: str) -> Any:
    holder: Any = distributed.get_worker().plugins[name]
    return holder.value
