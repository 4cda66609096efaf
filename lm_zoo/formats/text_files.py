"""Opening the single files in which other tools keep a model. Any of them may be compressed."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import pyarrow

from lm_zoo.data.files import file_format, open_text
from lm_zoo.errors import UserError, require


@contextlib.contextmanager
def reading_text(path: Path) -> Iterator[IO[str]]:
    try:
        with open_text(path, file_format(path)[1], "utf-8") as file:
            yield file
    except UnicodeError:
        raise UserError(
            f"{path} is not UTF-8 text; convert it, or if it holds binary vectors name it .bin"
        ) from None


@contextlib.contextmanager
def new_file(path: Path) -> Iterator[Any]:
    """It appears whole or not at all, and replaces nothing."""
    require(not path.exists(), f"{path} exists; choose a new file as --out")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{path.name}-", dir=path.parent) as scratch:
        partial = Path(scratch, "model")
        with pyarrow.output_stream(str(partial), file_format(path)[1]) as file:
            yield file
        partial.replace(path)
