"""Which text trains and which validates. It is settled on the text, before any tokenizer."""

import dataclasses
import functools
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from lm_zoo.data import sources
from lm_zoo.data.config import DataConfig
from lm_zoo.data.documents import Piece
from lm_zoo.data.sources import Part
from lm_zoo.errors import require
from lm_zoo.storage import cache_home

log = logging.getLogger(__name__)

# The held-out slice is the last twentieth of the first 40M characters: found quickly, and big
# enough, at any size of corpus.
HOLDOUT_WINDOW = 40_000_000
HOLDOUT_SHARE = 20

Position = tuple[int, int]  # a part, and a piece within it


@dataclasses.dataclass
class Split:
    name: str
    parts: list[Part]
    config: DataConfig
    fingerprint: str
    take: Literal["all", "held_out", "rest"] = "all"

    @property
    def key(self) -> str:
        """The same for the same text, wherever its files are."""
        config = self.config
        reading = (config.document, config.column, config.quoted, config.encoding)
        return sources.digest(self.fingerprint, self.take, reading)

    def pieces(self, indices: Iterable[int] | None = None) -> Iterator[Piece]:
        """The split's pieces, from all parts or from some."""
        for index in range(len(self.parts)) if indices is None else indices:
            if self.take == "all":
                yield from self.parts[index].pieces(self.config)
                continue
            first, last = self._held_out
            if self.take == "held_out" and not first[0] <= index <= last[0]:
                continue
            after_gap = False
            for number, piece in enumerate(self.parts[index].pieces(self.config)):
                if (first <= (index, number) <= last) == (self.take == "held_out"):
                    yield Piece(piece.content, True) if after_gap else piece
                    after_gap = False
                elif self.take == "held_out" and (index, number) > last:
                    break
                else:
                    after_gap = True

    def require_unchanged(self, indices: Iterable[int]) -> None:
        """What was read must be what the key describes, before it is cached under that key."""
        for part in (self.parts[index] for index in indices):
            require(part.is_unchanged(), f"{part.name} changed while it was read; run again")

    @functools.cached_property
    def _held_out(self) -> tuple[Position, Position]:
        """The slice's first and last pieces."""
        starts: list[tuple[int, Position]] = []
        total = 0
        lengths = (
            ((index, number), len(piece.content))
            for index, part in enumerate(self.parts)
            for number, piece in enumerate(part.pieces(self.config))
        )
        for position, length in lengths:
            starts.append((total, position))
            total += length
            if total >= HOLDOUT_WINDOW:
                break
        require(starts, f"{self.name} holds no text")
        require(len(starts) > 1, f"{self.name} is too short to hold a slice out; give data.valid")
        boundary = total - total // HOLDOUT_SHARE
        first = max((at for start, at in starts[1:] if start <= boundary), default=starts[1][1])
        return first, starts[-1][1]


def cache_folder(config: DataConfig) -> Path:
    return Path(config.cache).expanduser() if config.cache else cache_home()


def whole_split(name: str, parts: list[Part], config: DataConfig) -> Split:
    memos = cache_folder(config) / "fingerprints"
    memos.mkdir(parents=True, exist_ok=True)
    return Split(name, parts, config, sources.fingerprint(parts, memos))


def find_splits(config: DataConfig) -> tuple[Split, Split]:
    """The training and validation splits. A file named in both only validates."""
    train_name, train_parts = f"data.train ({config.train})", sources.locate(config.train)
    if not config.valid:
        whole = whole_split(train_name, train_parts, config)
        return dataclasses.replace(whole, take="rest"), dataclasses.replace(whole, take="held_out")

    valid_parts = sources.locate(config.valid)
    validating = {_identity(part) for part in valid_parts}
    kept = [part for part in train_parts if _identity(part) not in validating]
    if not kept:
        log.warning("data.valid holds all of data.train, so valid_loss is a training loss")
    elif len(kept) < len(train_parts):
        log.info("Left out of data.train: %d files of data.valid", len(train_parts) - len(kept))
    return (
        whole_split(train_name, kept or train_parts, config),
        whole_split(f"data.valid ({config.valid})", valid_parts, config),
    )


def _identity(part: Part) -> tuple[object, ...]:
    return part.form, *(path.resolve() for path in part.files)
