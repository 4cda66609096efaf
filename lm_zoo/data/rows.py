"""Whole rows of a task's table, in memory, with every column: CSV, TSV, JSON, Parquet or TFDS."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from lm_zoo.data.config import DataConfig
from lm_zoo.data.files import (
    file_format,
    naming_errors,
    open_text,
    require_encodable,
    require_short,
    without_nul,
)
from lm_zoo.data.sources import Part, locate
from lm_zoo.data.tables import TABLES, read_table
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
        return _decoded(self.cells[_plain(name)], self.where)

    def text(self, name: str, way_out: str = "rename one") -> str:
        """A number is its digits, and an empty cell is empty."""
        value = self.value(name, way_out)
        require(
            not isinstance(value, list | dict),
            f"{self.where}: {name!r} holds a {type(value).__name__}, not text; {way_out}",
        )
        text = "" if value is None else str(value).replace("\r\n", "\n")
        return require_encodable(text, self.where)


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
    """A tab-separated file whose quotes do not pair up is read without, as GLUE's must be."""

    def rows(config: DataConfig) -> list[Row]:
        found = read_table(part.files[0], config, keep_empty=keep_empty)
        return [Row(cells, where) for where, cells in found]

    with naming_errors(part.name, config):
        if part.objects:
            return [Row(x, f"{part.name} row {n}") for n, x in enumerate(part.objects(), 1)]
        if config.quoted is not None or file_format(part.files[0])[0] in TABLES - {".tsv"}:
            return rows(config)
        try:
            return rows(config)
        except UserError:
            return rows(dataclasses.replace(config, quoted=False))


def is_table(part: Part) -> bool:
    return bool(part.objects) or file_format(part.files[0])[0] in TABLES


def lines_of(part: Part, config: DataConfig) -> list[str]:
    path, compression = part.files[0], file_format(part.files[0])[1]
    with (
        naming_errors(part.name, config),
        open_text(path, compression, config.encoding) as file,
    ):
        return [require_short(without_nul(line), part.name).strip() for line in file]


def _decoded(value: Any, where: str) -> Any:
    """TFDS gives bytes, and NumPy's arrays and numbers."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list):
        return [_decoded(x, where) for x in value]
    if isinstance(value, Mapping):
        return {name: _decoded(x, where) for name, x in value.items()}
    value = value.decode() if isinstance(value, bytes) else value
    return require_short(value, where) if isinstance(value, str) else value


def _plain(name: str) -> str:
    return name.strip().casefold()
