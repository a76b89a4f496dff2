"""Ordered parallel map on local threads or a Dask cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from threading import Lock
from typing import Any

import pyarrow as pa
from cachetools import TTLCache, cached

RELEASE_INTERVAL_S = 3


@dataclass(frozen=True)
class Cluster:
    threads: int | None = None
    scheduler: str | None = None

    @property
    def thread_count(self) -> int:
        """The number of tasks that run concurrently on this machine."""
        return self.threads or os.cpu_count() or 1

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        """Yield results in the order of `items`, with a bounded number of pending tasks."""
        if self.scheduler:
            client = _get_client(self.scheduler)
            max_pending = 2 * max(1, sum(client.nthreads().values()))
            yield from _map_ordered(
                partial(client.submit, function, pure=False), items, max_pending
            )
        else:
            with ThreadPoolExecutor(self.thread_count) as pool:
                for result in _map_ordered(
                    lambda item: pool.submit(function, item), items, self.thread_count + 1
                ):
                    release_free_memory()
                    yield result


@cached(TTLCache(1, RELEASE_INTERVAL_S), lock=Lock())
def release_free_memory() -> None:
    """Return freed memory to the system, at most once in `RELEASE_INTERVAL_S`.

    The allocators otherwise keep each thread's freed arrays, about 1 GB in a large release.
    """
    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()  # NumPy's allocator.


def _map_ordered[Item, Result](
    submit: Callable[[Item], Future[Result]], items: Iterable[Item], max_pending: int
) -> Iterator[Result]:
    pending_futures: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending_futures.append(submit(item))
            if len(pending_futures) >= max_pending:
                yield pending_futures.popleft().result()
        while pending_futures:
            yield pending_futures.popleft().result()
    finally:
        for future in pending_futures:
            future.cancel()


@cache
def _get_client(scheduler: str) -> Any:
    try:
        from distributed import Client

        return Client(scheduler, set_as_default=False, timeout=10)  # type: ignore[no-untyped-call]
    except ImportError:
        raise OSError("`compute.scheduler` needs the `cluster` extra of urban-assets") from None
    except OSError, ValueError:
        raise OSError(
            f"Cannot reach a Dask scheduler at {scheduler}. Start one, or unset `compute.scheduler`"
        ) from None
