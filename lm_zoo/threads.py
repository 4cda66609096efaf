"""Work side by side, for code that lets go of Python's lock: NumPy, Arrow and the tokenizers."""

import collections
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any


def count_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    with ThreadPoolExecutor(min(count_cores(), 16)) as pool:
        return list(pool.map(function, items))


def ahead(
    function: Callable[[Any], Any], items: Iterable[Any], in_flight: int = 3
) -> Iterator[Any]:
    """As `map`, but it works on the next few items meanwhile."""
    pending: collections.deque[Future[Any]] = collections.deque()
    with ThreadPoolExecutor(in_flight) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) == in_flight:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
