"""Settings of the whole process. The command makes them; the library never does."""

import ctypes
import functools
import gc
import logging
import mmap
import os
import platform
import re
import resource
import sys
from collections.abc import Callable
from pathlib import Path

from lm_zoo import hardware, hosts
from lm_zoo.storage import cache_home

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -2, -4, -8
# Importing and tracing make millions of objects, and Python would look for cycles after every 700.
GC_THRESHOLDS = (50_000, 20, 20)


class _CurrentStderr(logging.Handler):
    """Looks stderr up for each line, because a progress bar stands in for it while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr, flush=True)


def log_to_stderr() -> None:
    logger = logging.getLogger("lm_zoo")
    logger.addHandler(_CurrentStderr())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    # Orbax logs the stack of each failure that we then report in one line.
    logging.getLogger("absl").setLevel(logging.CRITICAL)


def silence_stragglers() -> None:
    """After a failed save, each write still in flight would print a traceback of its own."""

    def report(unraisable: "sys.UnraisableHookArgs") -> None:
        if str(unraisable.exc_value) != "Event loop is closed":
            sys.__unraisablehook__(unraisable)

    sys.unraisablehook = report


def tune_for_jax() -> None:
    """Call before importing JAX."""
    set_jax_defaults()
    keep_freed_memory()


def set_jax_defaults() -> None:
    gc.set_threshold(*GC_THRESHOLDS)
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache_home() / "compiled"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.3")
    os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.9")  # as `plan` assumes of a GPU
    forced = re.search(r"host_platform_device_count=(\d+)", os.environ.get("XLA_FLAGS", ""))
    simulated = os.environ.get("JAX_NUM_CPU_DEVICES") or (forced[1] if forced else "1")
    if simulated.isdecimal() and int(simulated) > 1:
        # Each waiting collective holds a thread, so a mesh deadlocks with one for each device.
        os.environ.setdefault("PJRT_NPROC", str(16 * int(simulated)))


def join(cluster: hosts.Cluster) -> None:
    """Only the first host reports; every host still prints its own errors."""
    if cluster.count == 1 and hardware.accelerator() != "tpu":
        return
    sys.stdout.flush()
    sys.stdout = open(os.dup(1), "w", encoding="utf-8")  # noqa: SIM115
    os.dup2(2, 1)  # the collectives' own libraries print to standard output
    hosts.join(cluster)
    if not hosts.is_leader():
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
        logging.getLogger("lm_zoo").setLevel(logging.ERROR)


def keep_freed_memory() -> None:
    """By default glibc returns large buffers after each step, and page faults dominate on a CPU."""
    if _computes_in_glibc_memory():
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)  # the other arenas would still return them
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, -1)
        mallopt(_M_TOP_PAD, 2**26)
        _ask_for_huge_pages()


@functools.cache
def _ask_for_huge_pages() -> None:
    """Marks the addresses that the heap will grow into. None takes memory until it is used."""
    limits = (resource.getrlimit(x)[0] for x in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    policy = Path("/proc/sys/vm/overcommit_memory")
    is_strict = policy.exists() and policy.read_text().strip() == "2"
    if is_strict or any(limit != resource.RLIM_INFINITY for limit in limits):
        return  # there, addresses count as memory
    libc, page = ctypes.CDLL(None), mmap.PAGESIZE
    libc.malloc.restype, size = ctypes.c_void_p, os.sysconf("SC_PHYS_PAGES") // 2 * page
    if start := libc.malloc(ctypes.c_size_t(size)):
        first = ctypes.c_void_p(start - start % page)
        libc.madvise(first, ctypes.c_size_t(size), mmap.MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(start))


def restart_after(tokenize: Callable[[], object]) -> None:
    """Where memory is to be kept, tokenizes first and then starts the command afresh.

    A tokenizer's threads are three times slower in one arena, and a process cannot change its mind.
    """
    if _computes_in_glibc_memory() and "MALLOC_ARENA_MAX" not in os.environ:
        for name in ("sources", "splits"):  # the second start repeats what these say
            logging.getLogger(f"lm_zoo.data.{name}").disabled = True
        tokenize()
        sys.stdout.flush()
        os.execve(sys.executable, sys.orig_argv, {**os.environ, "MALLOC_ARENA_MAX": "1"})


@functools.cache  # it runs nvidia-smi
def _computes_in_glibc_memory() -> bool:
    return platform.libc_ver()[0] == "glibc" and not hardware.accelerator()
