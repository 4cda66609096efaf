"""One file to its records: the file's whole text, or a text or pair for each row of a table."""

import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from lm_zoo.data.config import DataConfig
from lm_zoo.data.files import file_format, open_text, require_encodable, without_nul
from lm_zoo.data.tables import NESTED_PAIRS, TABLES, column_flags, find_column, read_table
from lm_zoo.errors import UserError, require

LLMC_MAGIC, LLMC_HEADER_BYTES = 20240520, 1024


class Pair(NamedTuple):
    source: str
    target: str


Record = str | Pair | IO[str] | np.ndarray  # a row, a file's text, or ready tokens


def read_records(path: Path, config: DataConfig) -> Iterator[Record]:
    suffix, compression = file_format(path)
    if suffix in TABLES:
        for where, cells in read_table(path, config, config.columns):
            yield record_of(cells, config, where)
    elif suffix == ".bin":
        require(not compression, f"{path} is read by position, so decompress it first")
        yield from _token_shard(path)
    else:
        with open_text(path, compression, config.encoding) as file:
            yield file


def read_lines(path: Path, config: DataConfig) -> Iterator[str]:
    """Only a line feed ends a line here: corpora hold stray carriage returns inside sentences."""
    with open_text(path, file_format(path)[1], config.encoding, "\n") as file:
        yield from (without_nul(line).strip() for line in file)


def read_aligned(source: Path, target: Path, config: DataConfig) -> Iterator[Pair]:
    both = itertools.zip_longest(read_lines(source, config), read_lines(target, config))
    for number, (first, second) in enumerate(both, 1):
        if None in (first, second) and (first or second):
            shorter, longer = (source, target) if first is None else (target, source)
            raise UserError(
                f"{longer} has a line {number}, and {shorter} ends before it; "
                "aligned files need equally many lines"
            )
        yield Pair(first or "", second or "")


def record_of(row: Mapping[str, Any], config: DataConfig, where: str) -> str | Pair:
    if config.target and isinstance(row.get(NESTED_PAIRS), Mapping):
        row = row[NESTED_PAIRS]
    texts = [_text_of(row, column, config, where) for column in config.columns]
    return texts[0] if len(texts) == 1 else Pair(*map(str.strip, texts))


def _text_of(row: Mapping[str, Any], column: str, config: DataConfig, where: str) -> str:
    value = row[column if column in row else find_column(row, column, config, where)]
    if isinstance(value, bytes):
        value = value.decode()
    if not isinstance(value, str | None):
        raise UserError(
            f"{where}: {column!r} holds {type(value).__name__}, not text; "
            f"name another column with {column_flags(config)}"
        )
    return require_encodable((value or "").replace("\r\n", "\n"), where)


def _token_shard(path: Path) -> Iterator[np.ndarray]:
    """llm.c's format: 256 int32s (magic, version, token count), then uint16 tokens."""
    header = np.fromfile(path, "<i4", 3).tolist()
    require(
        header[:2] == [LLMC_MAGIC, 1] and len(header) == 3,
        f"{path} is not one of llm.c's GPT-2 token shards; leave it out with a glob",
    )
    require(
        path.stat().st_size == LLMC_HEADER_BYTES + 2 * header[2],
        f"{path} does not hold the {header[2]:,} tokens that its header counts; replace it",
    )
    if header[2]:
        yield np.asarray(np.memmap(path, "<u2", "r", LLMC_HEADER_BYTES))
