"""What the benchmarks share: a fresh process for each contestant, and one way to time a step."""

import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from lm_zoo.cli.process import keep_freed_memory


def isolated(function: Callable[..., Any], *arguments: Any) -> Any:
    """With empty compilation caches, and the same allocator settings for us and for a peer."""
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(1, context, _set_up, (scratch,)) as pool,
    ):
        return pool.submit(function, *arguments).result()


def time_steps(
    step: Callable[[], Any], wait: Callable[[Any], Any], seconds: float
) -> tuple[float, float]:
    """Seconds for the first step, and the median of later ones, each queued behind another."""
    started = time.perf_counter()
    wait(step())
    first = time.perf_counter() - started
    wait(step())
    pairs: list[float] = []
    while len(pairs) < 5 or 2 * sum(pairs) < seconds:
        started = time.perf_counter()
        step()
        wait(step())
        pairs.append((time.perf_counter() - started) / 2)
    return first, statistics.median(pairs)


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))


def _set_up(scratch: str) -> None:
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["JAX_COMPILATION_CACHE_DIR"] = scratch
    keep_freed_memory()
