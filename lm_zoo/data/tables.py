"""The one way to read a table, be it CSV, TSV, JSON or Parquet: a row at a time."""

import csv
import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from lm_zoo.data.config import DataConfig
from lm_zoo.data.files import file_format, open_text, require_short, without_nul
from lm_zoo.errors import UserError, require

SEPARATORS = {".csv": ",;\t|", ".tsv": "\t,;|"}
JSON = {".jsonl", ".ndjson", ".json"}
TABLES = {*SEPARATORS, *JSON, ".parquet"}
NESTED_PAIRS = "translation"  # the column in which the hub's data sets keep their languages

Cells = dict[str, Any]


def read_table(
    path: Path, config: DataConfig, needed: Sequence[str] = (), keep_empty: bool = False
) -> Iterator[tuple[str, Cells]]:
    """Each row's place and cells. Columns beyond any that are `needed` may be left out.

    `keep_empty` keeps a sheet's empty rows between others, so that results line up with it.
    """
    suffix, compression = file_format(path)
    if suffix == ".parquet":
        require(not compression, f"{path} is read by position, so decompress it first")
        yield from _parquet_rows(path, config, needed)
        return
    with open_text(path, compression, config.encoding) as file:
        if suffix in JSON:
            yield from _json_rows(file, path)
        else:
            yield from _sheet_rows(map(without_nul, file), path, config, needed, keep_empty)


def find_column(names: Iterable[str], column: str, config: DataConfig, where: str) -> str:
    matches = _matching(names, column)
    require(len(matches) < 2, f"{where} has {len(matches)} columns named {column!r}; rename one")
    require(
        matches,
        f"{where} has no column {column!r}, only {str(list(names))[:200]}; name one with "
        f"{column_flags(config)}, or make the header a table's first line",
    )
    return matches[0]


def column_flags(config: DataConfig) -> str:
    return "--config.data.source and .target" if config.target else "--config.data.column"


def split_table(
    file: Iterator[str],
    path: Path,
    separators: str,
    is_header: Callable[[list[str]], object],
    quoted: bool | None = None,
    way_out: str = "",
) -> Iterator[tuple[int, list[str]]]:
    """The header, then each row that is not empty, with their line numbers."""
    csv.field_size_limit(2**31 - 1)
    quoting: Any = csv.QUOTE_NONE if quoted is False else csv.QUOTE_MINIMAL
    lines = ((n, line) for n, line in enumerate(file, 1) if line.strip(separators + " \n"))
    header_number, header_line = next(lines, (0, ""))
    if not header_line:
        return
    require_short(header_line, str(path))
    headers = {s: next(csv.reader([header_line], delimiter=s, quoting=quoting)) for s in separators}
    separator = next((s for s in headers if is_header(headers[s])), separators[0])
    header, before = headers[separator], header_number - 1
    spaced = len(header) > 1 and all(name.startswith(" ") for name in header[1:])  # id, text
    file = itertools.chain([header_line], file)
    rows = csv.reader(
        file, delimiter=separator, quoting=quoting, skipinitialspace=spaced, strict=True
    )
    try:
        yield header_number, (header := next(rows))
        for row in rows:
            if any(map(str.strip, row)):
                if any(row[len(header) :]):
                    raise csv.Error(
                        f"{len(row)} cells under a header of {len(header)}; "
                        f"line {header_number} must be the header, with no title above it"
                    )
                # Tab-separated text is often unquoted, where a stray " would swallow whole rows.
                doubtful = quoted is None and separator == "\t"
                if doubtful and any("\n" in cell and "\t" in cell for cell in row):
                    raise csv.Error("a quoted cell spans rows (data.quoted=true accepts that)")
                yield before + rows.line_num, row
    except csv.Error as error:
        raise UserError(
            f"{path} line {before + rows.line_num}: {error}; "
            f"quote cells that hold {separator!r}{way_out}"
        ) from None


def _sheet_rows(
    lines: Iterator[str], path: Path, config: DataConfig, needed: Sequence[str], keep_empty: bool
) -> Iterator[tuple[str, Cells]]:
    def is_header(cells: list[str]) -> object:
        if needed and config.header:
            return _matching(cells, needed[0])
        return len(cells) > 1 or list(needed) == ["1"]  # a lone column may hold any other mark

    separators = SEPARATORS.get(file_format(path)[0], SEPARATORS[".tsv"])
    way_out = ', or set --config.data.quoted=false if " is ordinary text here'
    rows = split_table(lines, path, separators, is_header, config.quoted, way_out)
    last, first = next(rows, (0, []))
    if not first:
        return
    header = [config.header * name.strip() or str(n) for n, name in enumerate(first, 1)]
    names = (find_column(header, name, config, f"{path} line {last}") for name in needed)
    least = max((header.index(name) + 1 for name in names), default=0)
    require(
        needed or len(set(header)) == len(header), f"{path} has two columns of one name; rename one"
    )
    for number, cells in itertools.chain([(last, first)] * (not config.header), rows):
        where = f"{path} line {number}"
        if len(cells) < least:
            raise UserError(f"{where}: {len(cells)} cells under a header of {len(header)}")
        for _ in range(keep_empty and number - last - 1 - "".join(cells).count("\n")):
            yield where, dict.fromkeys(header, "")
        yield where, dict(itertools.zip_longest(header, cells[: len(header)], fillvalue=""))
        last = number


def _json_rows(file: IO[str], path: Path) -> Iterator[tuple[str, Cells]]:
    """An object on each line; or one list of them, which is read whole."""
    lines = ((number, line) for number, line in enumerate(file, 1) if not line.isspace())
    for index, (number, line) in enumerate(lines):
        where, is_list = f"{path} line {number}", not index and line.lstrip().startswith("[")
        try:
            value = json.loads(line + file.read() if is_list else line)
        except (ValueError, RecursionError) as error:
            raise UserError(f"{where} is not JSON ({error}); give one object a line") from None
        for item, cells in enumerate(value if is_list else [value], 1):
            where = f"{path} item {item}" if is_list else where
            require(isinstance(cells, dict), f"{where} is not a JSON object; give one for each row")
            yield where, cells


def _parquet_rows(
    path: Path, config: DataConfig, needed: Sequence[str]
) -> Iterator[tuple[str, Cells]]:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as table:
            known = table.schema_arrow.names
            if needed[1:] and NESTED_PAIRS in known and NESTED_PAIRS not in needed:
                needed = [NESTED_PAIRS]
            names = [find_column(known, name, config, str(path)) for name in needed] or known
            batches = table.iter_batches(batch_size=256, columns=names, use_threads=False)
            rows = (cells for batch in batches for cells in batch.to_pylist())
            yield from ((f"{path} row {n}", cells) for n, cells in enumerate(rows, 1))
    except pyarrow.ArrowInvalid as error:
        raise UserError(f"{path} is not a whole Parquet file ({error}); replace it") from None


def _matching(names: Iterable[str], column: str) -> list[str]:
    return [name for name in names if name.strip().casefold() == column.casefold()]
