"""Progress on stderr: a bar in a terminal, and a line now and then in a log file."""

import contextlib
import contextvars
import datetime
import logging
import sys
import time
from collections.abc import Callable, Iterator

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 10

Report = Callable[[int, str], None]  # how much is done, and a note on it
_IS_HIDDEN = contextvars.ContextVar("hidden", default=False)


@contextlib.contextmanager
def hidden() -> Iterator[None]:
    """For work that is a small part of something with a bar of its own."""
    token = _IS_HIDDEN.set(True)
    try:
        yield
    finally:
        _IS_HIDDEN.reset(token)


@contextlib.contextmanager
def progress_bar(title: str, total: int | None = None, done: int = 0) -> Iterator[Report]:
    first: tuple[float, int] | None = None  # rates count from here, after any compilation
    last_line = time.monotonic()

    def describe(done: int, note: str) -> str:
        nonlocal first
        first = first or (time.monotonic(), done)
        if not total or done == first[1]:
            return note
        seconds = (time.monotonic() - first[0]) * (total - done) / (done - first[1])
        return f"{done}/{total}  {note}  {datetime.timedelta(seconds=round(seconds))} left"

    def write_line(done: int, note: str) -> None:
        nonlocal last_line
        line = describe(done, note)
        if time.monotonic() - last_line >= SECONDS_BETWEEN_LINES and not _IS_HIDDEN.get():
            last_line = time.monotonic()
            log.info("%s  %s", title, line)

    if _IS_HIDDEN.get() or not sys.stderr.isatty():
        yield write_line
        return

    from rich import console, progress

    columns = (title, progress.BarColumn(16), "{task.description}")
    stderr = console.Console(stderr=True)
    with progress.Progress(
        *columns, console=stderr, transient=True, redirect_stdout=False, refresh_per_second=4
    ) as bar:
        task = bar.add_task("", total=total, completed=done)
        yield lambda done, note: bar.update(task, completed=done, description=describe(done, note))
