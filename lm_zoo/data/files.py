"""Opening a user's file as text: compressed or not, in the encoding that they name."""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from lm_zoo.data.config import DataConfig
from lm_zoo.errors import UserError, require

COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd"}
LONGEST_TEXT = 10_000_000  # characters, of a text that is tokenized whole


def file_format(path: Path) -> tuple[str, str | None]:
    """The suffix that says how to read a file, and its compression."""
    name = Path(path.name.lower())
    compression = COMPRESSIONS.get(name.suffix)
    return (Path(name.stem) if compression else name).suffix, compression


def open_text(
    path: Path, compression: str | None, encoding: str, newline: str | None = None
) -> IO[str]:
    # UTF-16 and UTF-32 drop their own byte order mark.
    encoding = "utf-8-sig" if encoding == "utf-8" else encoding
    if compression is None:
        return path.open(encoding=encoding, newline=newline)
    import pyarrow

    return io.TextIOWrapper(pyarrow.input_stream(str(path), compression), encoding, newline=newline)


@contextlib.contextmanager
def naming_errors(name: str, config: DataConfig) -> Iterator[None]:
    """Turns a failure to read or decode into a message that names the file."""
    try:
        yield
    except UnicodeError as error:
        raise UserError(
            f"{name} is not {config.encoding} text ({getattr(error, 'reason', error)}); set "
            "--config.data.encoding (utf-16, gb18030, cp1252, ...), or leave it out with a glob"
        ) from None
    except OSError as error:
        raise UserError(f"{name} cannot be read: {error}; replace it or leave it out") from None


def without_nul(text: str) -> str:
    """UTF-16 and many binary files decode as UTF-8, into nonsense."""
    if "\0" in text:
        raise UnicodeError("it holds NUL characters")
    return text


def require_encodable(text: str, where: str) -> str:
    try:
        text.encode()
    except UnicodeError:
        raise UserError(f"{where} holds half of a \\u surrogate pair; mend it") from None
    return text


def require_short(text: str, where: str) -> str:
    require(
        len(text) <= LONGEST_TEXT,
        f"{where} holds a text or line of over {LONGEST_TEXT:,} characters, the limit; split it",
    )
    return text
