"""What the benchmarks share: a fresh process for each contestant, and one way to time a step."""

import multiprocessing
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from lm_zoo.cli.process import keep_freed_memory

# A child's peak starts from its parent's size, so a small go-between does the measuring.
_GO_BETWEEN = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print("\\n", time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_GIGABYTE = 1e9 if sys.platform == "darwin" else 1e9 / 1024  # in ru_maxrss's units


class Timed(NamedTuple):
    seconds: float
    peak: float  # GB of the host's memory
    output: str


def time_command(*arguments: str, stdin: str = "") -> Timed:
    return time_python("-m", "lm_zoo", *arguments, stdin=stdin)


def time_python(*arguments: str, stdin: str = "") -> Timed:
    """A whole process, in any working directory."""
    command = [sys.executable, "-c", _GO_BETWEEN, sys.executable, *arguments]
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, env=environment)
    if done.returncode:
        raise RuntimeError(done.stderr)
    output, seconds, peak = f". {done.stdout}".rsplit(maxsplit=2)
    return Timed(float(seconds), int(peak) / _GIGABYTE, output[1:])


def isolated(function: Callable[..., Any], *arguments: Any) -> Any:
    return measured(function, *arguments)[0]


def measured(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """Its result and peak GB, with empty compilation caches and one allocator setting for all."""
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(1, context, _set_up, (scratch,)) as pool,
    ):
        result = pool.submit(function, *arguments).result()
        usage = pool.submit(resource.getrusage, resource.RUSAGE_SELF).result()
    return result, usage.ru_maxrss / _GIGABYTE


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
