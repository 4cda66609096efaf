"""From what a user names as data to the parts that hold it: files, or ranges of a data set."""

import contextlib
import dataclasses
import functools
import glob
import hashlib
import json
import logging
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from lm_zoo.data import builtin, hub, readers
from lm_zoo.data.config import BUILTIN_PAIRS, BUILTIN_TEXT, DataConfig
from lm_zoo.data.documents import Piece, documents, pieces
from lm_zoo.data.files import file_format, naming_errors, require_short
from lm_zoo.data.readers import Record, read_records, record_of
from lm_zoo.data.tables import TABLES
from lm_zoo.errors import UserError, require
from lm_zoo.storage import LOCK, read_json

log = logging.getLogger(__name__)

TFDS_ROWS_PER_PART = 50_000

Stamp = list[tuple[int, int, int]]  # each file's size, and when it was modified and changed


@dataclasses.dataclass(frozen=True)
class Part:
    name: str
    size: int  # in bytes, as stored
    records: Callable[[DataConfig], Iterator[Record]]
    files: tuple[Path, ...]  # what holds its content
    form: str  # what else, besides those bytes, decides its records
    stamp: Stamp
    source: int = 0  # its place in a mixture
    objects: Callable[[], Iterator[Mapping[str, Any]]] | None = None  # a data set's whole rows

    def is_unchanged(self) -> bool:
        return _stamp(self.files) == self.stamp

    def pieces(self, config: DataConfig) -> Iterator[Piece]:
        with naming_errors(self.name, config):
            yield from pieces(self.records(config), config.document)


def locate(source: str | list[str], config: DataConfig) -> list[Part]:
    """Fetches what is remote. Parts are in a fixed order: as listed, then by path."""
    names, parts, unpaired = [source] if isinstance(source, str) else source, [], []
    for name in names:
        if name.startswith("tfds:"):
            parts += _tfds_parts(name)
        elif name == BUILTIN_PAIRS:
            require(config.target, f"{name} holds pairs; use it with a translation config")
            parts += map(_reversed_part, _files(BUILTIN_TEXT))
        else:
            for path in _files(name):
                if config.target and file_format(path)[0] not in TABLES:
                    unpaired.append(path)
                else:
                    parts.append(_file_part(path))
    in_order = len(names) == len(unpaired) == 2
    return parts + [_aligned_part(*files) for files in _align(unpaired, config, in_order)]


def read_texts(source: str, config: DataConfig, aligned: bool = False) -> list[str]:
    """Short texts such as prompts: each row, and each line of a plain file that is not blank.

    With `aligned` every line counts, so that outputs line up with a file of references.
    """
    texts: list[str] = []
    for part in locate(source, config):
        with naming_errors(part.name, config):
            for record in part.records(config):
                if isinstance(record, np.ndarray | readers.Pair):
                    raise UserError(f"{part.name} holds tokens or pairs; give single texts")
                if isinstance(record, str):
                    texts.append(record)
                elif aligned and config.document != "paragraph":
                    texts += readers.read_lines(part.files[0], config)
                else:
                    unit = "line" if config.document == "whole" else config.document
                    found = ("".join(blocks) for blocks in documents(record, unit))
                    texts += [text for text in found if text.strip()]
    require(any(texts), f"{source} holds no text")
    require_short(max(texts, key=len), source)
    return texts


def absolute(source: str | list[str]) -> str | list[str]:
    """The same source, from any working directory."""
    if not isinstance(source, str):
        return [str(absolute(name)) for name in source]
    if source.startswith(("tfds:", "hf:", BUILTIN_TEXT, BUILTIN_PAIRS)):
        return source
    path = os.path.expanduser(source)
    here = os.getcwd() if os.path.exists(path) else glob.escape(os.getcwd())
    return str(Path(here, path))


def digest(*values: object) -> str:
    return xxhash.xxh3_128_hexdigest(repr(values).encode())


def fingerprints(parts: list[Part], memos: Path) -> list[str]:
    """A hash of each part's content, whatever its path; remembered until a file is touched."""
    memo = memos / digest([(part.form, part.files, part.stamp) for part in parts])
    if known := read_json(memo):
        return known
    # A second write within one tick of the file system's clock would leave the same stamp.
    settled = all(changed / 1e9 < time.time() - 2 for part in parts for *_, changed in part.stamp)
    hash_file = functools.cache(_hash_file)
    found = [digest(part.form, [hash_file(path) for path in part.files]) for part in parts]
    if settled and all(part.is_unchanged() for part in parts):
        with contextlib.suppress(OSError):  # a shared cache may be read-only
            memos.mkdir(parents=True, exist_ok=True)
            memo.write_text(json.dumps(found))
    return found


def _stamp(files: Iterable[Path]) -> Stamp:
    return [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in map(os.stat, files)]


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()  # type: ignore[arg-type]


def _file_part(path: Path) -> Part:
    read = functools.partial(read_records, path)
    return Part(
        str(path), path.stat().st_size, read, (path,), repr(file_format(path)), _stamp([path])
    )


def _reversed_part(path: Path) -> Part:
    return dataclasses.replace(
        _file_part(path), records=lambda _: builtin.reversed_lines(path), form=BUILTIN_PAIRS
    )


def _aligned_part(source: Path, target: Path) -> Part:
    files, read = (source, target), functools.partial(readers.read_aligned, source, target)
    size, form = sum(path.stat().st_size for path in files), list(map(file_format, files))
    return Part(f"{source} or {target}", size, read, files, f"aligned {form}", _stamp(files))


def _align(paths: list[Path], config: DataConfig, in_order: bool) -> list[list[Path]]:
    """Pairs NAME.SOURCE with NAME.TARGET; two files named for neither may be in that order."""
    languages = [column.lower() for column in config.columns]
    sides: dict[tuple[object, ...], dict[str, Path]] = {}
    for path in paths:
        words = (path.stem if file_format(path)[1] else path.name).lower().split(".")
        language = next((word for word in reversed(words) if word in languages), "")
        name = (path.parent, *(word for word in words if word != language))
        twin = sides.setdefault(name, {}).setdefault(language, path)
        require(twin == path, f"{path} and {twin} are the same side of a pair; give one of them")
    if in_order and all(found.keys() == {""} for found in sides.values()):
        return [paths]
    for found in sides.values():
        require(
            found.keys() == set(languages),
            f"{', '.join(map(str, found.values()))}: parallel text is a table, or "
            f"NAME.{languages[0]} beside NAME.{languages[-1]}; set --config.data.source and "
            ".target to your suffixes, and leave other files out with a glob",
        )
    return [[found[language] for language in languages] for found in sides.values()]


def _files(name: str) -> list[Path]:
    if name == BUILTIN_TEXT:
        library = _walk(builtin.library_folder(), skip=builtin.NOT_THE_LIBRARY)
        return [path for path in library if path.suffix == ".py" and path.is_file()]
    if name.startswith("hf://"):
        folder, pattern = hub.fetch_dataset(name)
        pattern = os.path.join(glob.escape(str(folder)), pattern)
    else:
        require("://" not in name, f"{name}: data must be a local path, tfds: or hf://datasets/")
        pattern = os.path.expanduser(name)
    found = [pattern] if os.path.exists(pattern) else _glob(pattern)
    paths = {
        file for path in map(Path, found) for file in (_walk(path) if path.is_dir() else [path])
    }
    require(paths, f"no file matches {name}; give a file, a folder that holds some, or a glob")
    for path in paths:
        require(path.is_file(), f"{path} is not a regular file; replace it or leave it out")
    empty = sorted(path for path in paths if not path.stat().st_size)
    require(len(empty) < len(paths), f"{name} is empty; give files that hold text")
    if empty:
        log.warning("%s has %d empty files, such as %s", name, len(empty), empty[0])
    return sorted(paths)


def _glob(pattern: str) -> list[str]:
    is_ours = functools.cache(_is_ours)
    matches = glob.glob(pattern, recursive=True)
    return [match for match in matches if not any(map(is_ours, Path(match, "_").parents))]


def _is_ours(folder: Path) -> bool:
    """A workdir or a cache is never data, even inside a folder that is."""
    return (folder / LOCK).exists()


def _walk(folder: Path, skip: Iterable[str] = ()) -> list[Path]:
    """Every file below, through links too, but for hidden ones."""
    paths = []
    for path in sorted(folder.iterdir()):
        if not path.name.startswith(".") and path.name not in {"__MACOSX", *skip}:
            if not path.is_dir():
                paths.append(path)
            elif not _is_ours(path):
                paths += _walk(path, skip)
    return paths


def _tfds_parts(source: str) -> list[Part]:
    match = re.fullmatch(r"tfds:([^\[]+):([^:\[]+(\[.*)?)", source)  # a slice holds a colon too
    if not match:
        raise UserError(f"{source} must read tfds:NAME:SPLIT, such as tfds:imdb_reviews:train")
    name, split = match[1], match[2]
    import tensorflow_datasets as tfds

    try:
        with contextlib.redirect_stdout(sys.stderr):  # it prints its progress
            rows = tfds.data_source(name, split=split)
    except Exception as error:  # its downloader and extractor raise nothing narrower
        cause = str(error).strip().partition("\n")[0]
        way_out = "; `pip install tensorflow` to build it" * ("tensorflow'" in str(error).lower())
        raise UserError(f"{source}: {cause}{way_out}") from None
    files = tuple(sorted(Path(rows.dataset_info.data_dir).glob("*-of-*")))
    row_bytes = sum(path.stat().st_size for path in files) // max(1, len(rows))

    def objects(indices: range) -> Iterator[Mapping[str, Any]]:
        for start in range(0, len(indices), 256):
            yield from rows.__getitems__(list(indices[start : start + 256]))

    def part(indices: range) -> Part:
        def read(config: DataConfig) -> Iterator[Record]:
            return (record_of(row, config, source) for row in objects(indices))

        size, form = row_bytes * len(indices), f"{split} {indices}"
        return Part(source, size, read, files, form, stamp, objects=lambda: objects(indices))

    everything, stamp = range(len(rows)), _stamp(files)
    require(everything, f"{source} has no rows")
    return [part(everything[i : i + TFDS_ROWS_PER_PART]) for i in everything[::TFDS_ROWS_PER_PART]]
