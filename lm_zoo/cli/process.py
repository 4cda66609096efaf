"""Settings of the whole process. The command makes them; the library never does."""

import ctypes
import functools
import logging
import os
import platform
import sys
from collections.abc import Callable

from lm_zoo import hardware
from lm_zoo.storage import cache_home

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -2, -4, -8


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
    keep_compiled_programs()
    keep_freed_memory()


def keep_compiled_programs() -> None:
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache_home() / "compiled"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.3")


def keep_freed_memory() -> None:
    """By default glibc returns large buffers after each step, and page faults dominate on a CPU."""
    if _computes_in_glibc_memory():
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)  # the other arenas would still return them
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, -1)
        mallopt(_M_TOP_PAD, 2**26)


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
