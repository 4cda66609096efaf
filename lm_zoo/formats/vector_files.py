"""Word vectors in word2vec's text and binary formats, and in GloVe's text, which has no header."""

import itertools
import logging
import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lm_zoo.data.files import file_format, require_short
from lm_zoo.errors import UserError, require
from lm_zoo.formats.text_files import new_file, reading_text

log = logging.getLogger(__name__)

ROWS = 4096
_CELL = re.compile(r"[^ \t]+")  # a word may hold any other kind of space
_HEADER = re.compile(r"\s*([0-9]{1,12})\s+([0-9]{1,6})\s*")


def write_vectors(words: list[str], vectors_VD: np.ndarray, path: Path) -> str:
    """In the format that the file's name asks for, which it gives."""
    is_binary, is_glove = file_format(path)[0] == ".bin", ".glove" in path.name.lower()
    spaced = next((word for word in words if re.search("[ \t\r\n]", word)), None)
    require(spaced is None, f"these formats cannot hold {spaced!r}, as it has white space")
    vectors_VD = np.ascontiguousarray(vectors_VD, "<f4")
    with new_file(path) as file:
        if is_binary or not is_glove:
            file.write("{} {}\n".format(*vectors_VD.shape).encode())
        for start in range(0, len(words), ROWS):
            block = vectors_VD[start : start + ROWS]
            rows = map(np.ndarray.tobytes, block) if is_binary else _as_text(block)
            named = zip(words[start : start + ROWS], rows, strict=True)
            file.write(b"".join(b"%b %b\n" % (word.encode(), row) for word, row in named))
    return (
        f"{'word2vec binary' if is_binary else 'GloVe text' if is_glove else 'word2vec text'} file"
    )


def _as_text(block: np.ndarray) -> list[bytes]:
    """In the fewest digits that read back the same."""
    digits = pa.array(block.ravel()).cast(pa.string())
    rows = pa.ListArray.from_arrays(np.arange(0, block.size + 1, block.shape[1]), digits)
    return pc.binary_join(rows, " ").cast(pa.binary()).to_pylist()


def read_vectors(path: Path) -> tuple[list[str], np.ndarray]:
    """Of a word that comes twice, the first vector counts."""
    words, vectors_VD = _read_binary(path) if file_format(path)[0] == ".bin" else _read_text(path)
    require(words and vectors_VD.size, f"{path} holds no vectors")
    if not (is_finite := np.isfinite(vectors_VD).all(1)).all():
        raise UserError(f"{path}: the vector of {words[is_finite.argmin()]!r} is not finite")
    firsts = dict(zip(reversed(words), reversed(range(len(words))), strict=True))
    if len(firsts) < len(words):
        log.warning("%s repeats %d words; each keeps its first", path, len(words) - len(firsts))
        kept = sorted(firsts.values())
        return [words[index] for index in kept], vectors_VD[kept]
    return words, vectors_VD


def _read_text(path: Path) -> tuple[list[str], np.ndarray]:
    words, blocks = list[str](), []
    with reading_text(path) as file:
        lines = (require_short(line, str(path)).strip(" \t\n") for line in file)
        rows: Any = ((number, line) for number, line in enumerate(lines, 1) if line)
        number, first = next(rows, (0, ""))
        if header := _HEADER.fullmatch(first):
            width = int(header[2])
        else:
            width, rows = len(_CELL.findall(first)) - 1, itertools.chain([(number, first)], rows)
        require(width > 0, f"{path} is not an ARPA file or word vectors; check --model")
        while block := list(itertools.islice(rows, ROWS)):
            try:
                named = [_split(line, width) for _, line in block]
                blocks.append(_numbers([numbers for _, numbers in named], width))
            except ValueError:
                number = next(n for n, line in block if not _is_row(line, width))
                raise UserError(
                    f"{path} line {number} is not a word and {width} numbers, parted by spaces; "
                    "mend it, or give an ARPA file or a workdir as --model"
                ) from None
            words += [word for word, _ in named]
    require(
        not header or int(header[1]) == len(words),
        f"{path} has {len(words):,} words, and its header says {header and header[1]}; replace it",
    )
    return words, np.concatenate(blocks or [np.zeros((0, width), np.float32)])


def _split(line: str, width: int) -> tuple[str, str]:
    """A few of GloVe's published words hold spaces."""
    word, numbers = line.replace("\t", " ").split(" ", 1)
    if numbers.count(" ") >= width and len(cells := _CELL.findall(numbers)) > width:
        if _is_row(f"_ {cells[-width - 1]}", 1):
            raise ValueError("too many numbers")
        return " ".join([word, *cells[:-width]]), " ".join(cells[-width:])
    return word, numbers


def _numbers(lines: list[str], width: int) -> np.ndarray:
    return np.loadtxt(lines, np.float32, comments=None, ndmin=2).reshape(len(lines), width)


def _is_row(line: str, width: int) -> bool:
    try:
        _numbers([_split(line, width)[1]], width)
    except ValueError:
        return False
    return True


def _read_binary(path: Path) -> tuple[list[str], np.ndarray]:
    with pa.input_stream(str(path), file_format(path)[1]) as file:
        content = file.read()
    at = content.find(b"\n", 0, 40) + 1
    header = _HEADER.fullmatch(content[:at].decode("latin-1"))
    if not header or int(header[1]) * (4 * int(header[2]) + 2) > len(content):
        raise UserError(f"{path} is not a whole word2vec binary file; replace it")
    words, vectors_VD = list[str](), np.empty((int(header[1]), int(header[2])), "<f4")
    for vector in vectors_VD:
        space = content.find(b" ", at)
        require(
            at < space < len(content) - vector.nbytes,
            f"{path} ends after {len(words):,} of its {header[1]} words; replace it",
        )
        # The original tool cuts a long word at a byte, which may be inside a letter.
        words.append(content[at:space].lstrip(b"\n").decode(errors="backslashreplace"))
        vector[:] = np.frombuffer(content, "<f4", len(vector), space + 1)
        at = space + 1 + vector.nbytes
    require(not content[at:].strip(), f"{path} is not binary vectors; name a text file .txt")
    return words, vectors_VD
