"""Which text trains and which validates. It is settled on the text, before any tokenizer."""

import dataclasses
import functools
import itertools
import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from lm_zoo.data import sources
from lm_zoo.data.config import DataConfig
from lm_zoo.data.documents import Piece
from lm_zoo.data.sources import Part
from lm_zoo.errors import require
from lm_zoo.storage import as_path, cache_home, is_remote

log = logging.getLogger(__name__)

# The held-out slice is the last twentieth of the first 40M characters: found quickly, and big
# enough, at any size of corpus.
HOLDOUT_WINDOW = 40_000_000
HOLDOUT_SHARE = 20


@dataclasses.dataclass
class Split:
    name: str
    parts: list[Part]
    fingerprints: list[str]  # of each part
    config: DataConfig
    take: Literal["all", "held_out", "rest"] = "all"
    limit: int | None = None  # documents
    only: int | None = None  # one source of a mixture
    is_scratch: bool = False  # its cache holds nothing else, and so needs no key

    @property
    def indices(self) -> list[int]:
        return [n for n, part in enumerate(self.parts) if self.only in (None, part.source)]

    def by_source(self) -> list["Split"]:
        """Each source of a mixture, or else the whole. Only a held-out slice ties them together."""
        found = []
        for number in range(len(self.config.weights)):
            split = dataclasses.replace(
                self, name=f"data.train ({self.config.train[number]})", only=number
            )
            if self.take == "all":
                kept = split.indices
                split.fingerprints = [self.fingerprints[index] for index in kept]
                split.parts, split.only = [self.parts[index] for index in kept], None
            found.append(split)
        return found or [self]

    @property
    def key(self) -> str:
        """The same for the same text, wherever its files are."""
        config = self.config
        reading = (config.document, *config.columns, config.quoted, config.encoding)
        chosen: list[object] = [] if self.only is None else [self.indices]
        chosen += ["in runs"] * (config.document == "line" and self.take != "all")
        chosen += ["no header"] * (not config.header)
        return sources.digest(self.fingerprints, self.take, self.limit, reading, *chosen)

    def pieces(self, indices: Iterable[int] | None = None) -> Iterator[Piece]:
        """The split's pieces, from all parts or from some."""
        documents = 0
        for index in self.indices if indices is None else indices:
            for piece in self._pieces_of(index):
                if self.limit and (documents := documents + piece.documents) > self.limit:
                    yield from piece.apart()[: self.limit - documents]
                    return
                yield piece

    def require_unchanged(self, indices: Iterable[int]) -> None:
        """What was read must be what the key describes, before it is cached under that key."""
        for part in (self.parts[index] for index in indices):
            require(part.is_unchanged(), f"{part.name} changed while it was read; run again")

    def _pieces_of(self, index: int) -> Iterator[Piece]:
        pieces, fingerprint = self.parts[index].pieces(self.config), self.fingerprints[index]
        held = range(0) if self.take == "all" else self._held_out.get(fingerprint, range(0))
        if self.take != "held_out":
            yield from itertools.islice(pieces, held.start)
            yield from _as_document(itertools.islice(pieces, len(held), None)) if held else pieces
        elif held and self.fingerprints.index(fingerprint) == index:
            yield from _as_document(itertools.islice(pieces, held.start, held.stop))

    @functools.cached_property
    def _held_out(self) -> dict[str, range]:
        """Which pieces, by their part's content, so that no copy of a file trains on them."""
        pieces = (
            (fingerprint, number, len(piece.content))
            for fingerprint, part in dict(zip(self.fingerprints, self.parts, strict=True)).items()
            for number, piece in enumerate(part.pieces(self.config))
        )
        window, total = [], 0
        for fingerprint, number, length in pieces:
            total += length
            window.append((fingerprint, number, length))
            if total >= HOLDOUT_WINDOW:
                break
        require(window, f"{self.name} holds no text")

        held: dict[str, range] = {}
        size = 0
        while size * HOLDOUT_SHARE < total:
            fingerprint, number, length = window.pop()
            held[fingerprint] = range(number, held.get(fingerprint, range(number + 1)).stop)
            size += length
        require(2 * size <= total, f"{self.name} is too short to hold a slice out; give data.valid")
        return held


def cache_folder(config: DataConfig) -> Path:
    return as_path(config.cache or os.environ.get("LM_ZOO_CACHE") or cache_home())


def whole_split(name: str, source: str | list[str], config: DataConfig) -> Split:
    mixed = config.weights and source is config.train
    parts = [
        dataclasses.replace(part, source=number)
        for number, each in enumerate(source if mixed else [source])
        for part in sources.locate(each, config)
    ]
    memos = cache_home() if is_remote(cache_folder(config)) else cache_folder(config)
    fingerprints = sources.fingerprints(parts, memos / ".fingerprints")
    return Split(f"{name} ({source})", parts, fingerprints, config)


def validation_split(config: DataConfig) -> Split:
    if config.valid:
        return whole_split("data.valid", config.valid, config)
    return dataclasses.replace(whole_split("data.train", config.train, config), take="held_out")


def find_splits(config: DataConfig) -> tuple[Split, Split]:
    """The training and validation splits. A file that is in both, or its copy, only validates."""
    if not config.validates:
        return (whole_split("data.train", config.train, config),) * 2
    valid = validation_split(config)
    if not config.valid:
        return dataclasses.replace(valid, take="rest"), valid
    train, validating = whole_split("data.train", config.train, config), set(valid.fingerprints)
    kept = [i for i, fingerprint in enumerate(train.fingerprints) if fingerprint not in validating]
    if not kept:
        log.warning("data.valid holds all of data.train, so valid_loss is a training loss")
    elif len(kept) < len(train.parts):
        log.info("Left out of data.train: %d files of data.valid", len(train.parts) - len(kept))
        train.parts = [train.parts[index] for index in kept]
        train.fingerprints = [train.fingerprints[index] for index in kept]
    return train, valid


def _as_document(pieces: Iterator[Piece]) -> Iterator[Piece]:
    """Text after a gap starts a document of its own."""
    for first in itertools.islice(pieces, 1):
        yield first._replace(starts_document=True)
    yield from pieces
