"""Whole rows of a task's table, in memory, with every column: CSV, TSV, JSON, Parquet or TFDS."""

import itertools
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from lm_zoo.data import readers
from lm_zoo.data.config import DataConfig
from lm_zoo.data.sources import Part, locate
from lm_zoo.errors import UserError, require

MOST_BYTES = 2**30
_SPLIT = re.compile(r"(?<![a-z])(train|val|dev|test)(?:ing|id|idation|a|b)?(?![a-z])")


class Row:
    """Its columns are found whatever their letter case. `where` names its place, for messages."""

    def __init__(self, cells: Mapping[str, Any], where: str) -> None:
        self.cells, self.where = {_plain(name): x for name, x in cells.items()}, where
        self.unread = dict.fromkeys(self.cells)
        require(len(self.cells) == len(cells), f"{where} has two columns of one name; rename one")

    def __contains__(self, name: str) -> bool:
        return _plain(name) in self.cells

    def value(self, name: str, way_out: str = "rename one") -> Any:
        if name not in self:
            columns = str(list(self.cells))[:200]
            raise UserError(f"{self.where} has no column {name!r}, only {columns}; {way_out}")
        self.unread.pop(_plain(name), None)
        return _decoded(self.cells[_plain(name)])

    def text(self, name: str, way_out: str = "rename one") -> str:
        """A number is its digits, and an empty cell is empty."""
        value = self.value(name, way_out)
        require(
            not isinstance(value, list | dict),
            f"{self.where}: {name!r} holds a {type(value).__name__}, not text; {way_out}",
        )
        text = "" if value is None else str(value).replace("\r\n", "\n")
        return readers.require_encodable(text, self.where)


def parts_of(source: str | list[str], config: DataConfig) -> list[Part]:
    """A folder's notes and label lists are not among them. Their examples are held in memory."""
    parts = locate(source, config)
    parts = [part for part in parts if not part.name.lower().endswith((".md", ".lst"))] or parts
    splits = {x for part in parts for x in _SPLIT.findall(part.files[0].name.lower())}
    require(
        not isinstance(source, str)
        or parts[0].objects
        or "train" not in splits
        or len(splits) == 1,
        f"{source} holds files of several splits ({', '.join(sorted(splits))}); name those of one",
    )
    require(
        parts[0].objects or sum(part.size for part in parts) <= MOST_BYTES,
        f"{source} is over {MOST_BYTES >> 30} GB, the limit for a task's examples; give part of it",
    )
    return parts


def read_rows(part: Part, config: DataConfig, keep_empty: bool = False) -> list[Row]:
    """`keep_empty` keeps a sheet's empty rows between others, so that results line up with it."""
    with readers.naming_errors(part.name, config):
        if part.objects:
            return [Row(x, f"{part.name} row {n}") for n, x in enumerate(part.objects(), 1)]
        path = part.files[0]
        suffix, compression = readers.file_format(path)
        if suffix == ".parquet":
            objects = enumerate(readers.parquet_objects(path, lambda known: known), 1)
            return [Row(cells, f"{path} row {n}") for n, cells in objects]
        if suffix in readers.JSON_LINES:
            return list(_json_rows(path, compression, config))
        separators = readers.SEPARATORS.get(suffix, readers.SEPARATORS[".tsv"])
        try:
            return list(_table_rows(path, separators, config, config.quoted, keep_empty))
        except UserError:
            if config.quoted is not None or separators[0] != "\t":
                raise
        return list(
            _table_rows(path, separators, config, False, keep_empty)
        )  # as in GLUE, where " is text


def is_table(part: Part) -> bool:
    return bool(part.objects) or readers.file_format(part.files[0])[0] in readers.TABLES


def lines_of(part: Part, config: DataConfig) -> list[str]:
    path, compression = part.files[0], readers.file_format(part.files[0])[1]
    with (
        readers.naming_errors(part.name, config),
        readers.open_text(path, compression, config.encoding) as file,
    ):
        return [readers.without_nul(line).strip() for line in file]


def read_json(path: Path, config: DataConfig) -> Any:
    """A file that is one JSON value, or None."""
    with readers.open_text(path, readers.file_format(path)[1], config.encoding) as file:
        try:
            return json.load(file)
        except json.JSONDecodeError:
            return None


def _json_rows(path: Path, compression: str | None, config: DataConfig) -> Iterator[Row]:
    if isinstance(listed := read_json(path, config), list):
        for number, cells in enumerate(listed, 1):
            require(isinstance(cells, dict), f"{path} item {number} is not a JSON object")
            yield Row(cells, f"{path} item {number}")
        return
    with readers.open_text(path, compression, config.encoding) as file:
        yield from (Row(cells, where) for where, cells in readers.json_objects(file, path))


def _table_rows(
    path: Path, separators: str, config: DataConfig, quoted: bool | None, keep_empty: bool
) -> Iterator[Row]:
    with readers.open_text(path, readers.file_format(path)[1], config.encoding) as file:
        lines = map(readers.without_nul, file)
        rows = readers.split_table(lines, path, separators, lambda cells: len(cells) > 1, quoted)
        last, first = next(rows, (0, []))
        header = [config.header * name.strip() or str(n) for n, name in enumerate(first, 1)]
        require(len(set(header)) == len(header), f"{path} has two columns of one name; rename one")
        for number, cells in itertools.chain(
            [(last, first)] * bool(first and not config.header), rows
        ):
            skipped = number - last - 1 - "".join(cells).count("\n")
            for own in (*[[]] * (skipped * keep_empty), cells):
                named = itertools.zip_longest(header, own[: len(header)], fillvalue="")
                yield Row(dict(named), f"{path} line {number}")
            last = number


def _decoded(value: Any) -> Any:
    """TFDS gives bytes, and NumPy's arrays and numbers."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list):
        return list(map(_decoded, value))
    if isinstance(value, Mapping):
        return {name: _decoded(x) for name, x in value.items()}
    return value.decode() if isinstance(value, bytes) else value


def _plain(name: str) -> str:
    return name.strip().casefold()
