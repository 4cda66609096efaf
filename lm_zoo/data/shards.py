"""The token cache's files: immutable shards, read as one stream and checked on every read.

A shard is its little-endian tokens, then a CRC-32 for each block of 4,096 of them.
"""

import bisect
import dataclasses
import itertools
import zlib
from pathlib import Path

import numpy as np

from lm_zoo.errors import UserError
from lm_zoo.storage import is_remote, read_ranges

BLOCK = 4096
LONGEST_ROW = 2**16
KEPT_TOKENS = 2**24  # a stream up to this size is read and checked once, for all of its rows


@dataclasses.dataclass(frozen=True, slots=True)
class Shard:
    """A manifest's entry."""

    file: str
    dtype: str
    tokens: int
    checksum: int  # of all its tokens; it seeds each block's, which ties the file to this entry
    largest_id: int
    text_bytes: int | None  # None where the source held tokens, not text
    pieces: int

    @property
    def token_bytes(self) -> int:
        return self.tokens * np.dtype(self.dtype).itemsize

    def encode(self, tokens: np.ndarray) -> bytes:
        return tokens.tobytes() + self._block_checksums(tokens)

    def has_its_size(self, folder: Path) -> bool:
        """A bucket is not asked: its objects are whole or missing, and any read finds which."""
        path = folder / self.file
        size = self.token_bytes + 4 * -(-self.tokens // BLOCK)
        return is_remote(folder) or (path.is_file() and path.stat().st_size == size)

    def is_intact(self, folder: Path) -> bool:
        return self.has_its_size(folder) and self.read(folder, 0, self.tokens) is not None

    def read(self, folder: Path, start: int, stop: int) -> np.ndarray | None:
        """None if any block that holds those tokens is damaged."""
        first, last = start // BLOCK, -(-stop // BLOCK)
        width = np.dtype(self.dtype).itemsize
        try:
            content, checksums = read_ranges(
                folder / self.file,
                (first * BLOCK * width, (min(last * BLOCK, self.tokens) - first * BLOCK) * width),
                (self.token_bytes + 4 * first, 4 * (last - first)),
            )
        except FileNotFoundError:
            return None
        if len(checksums) != 4 * (last - first):
            return None
        tokens = np.frombuffer(content, self.dtype)
        if checksums != self._block_checksums(tokens):
            return None
        return tokens[start - first * BLOCK : stop - first * BLOCK]

    def _block_checksums(self, tokens: np.ndarray) -> bytes:
        blocks = (tokens[start : start + BLOCK].data for start in range(0, len(tokens), BLOCK))
        return np.array([zlib.crc32(block, self.checksum) for block in blocks], "<u4").tobytes()


class TokenStream:
    def __init__(self, folder: Path, shards: list[Shard]) -> None:
        self.folder, self.shards = folder, shards
        self._starts = [0, *itertools.accumulate(shard.tokens for shard in shards)]
        self._found: dict[tuple[int, int], np.ndarray] = {}
        for shard in shards:
            if not shard.has_its_size(folder):
                raise self._damaged(shard)
        self._kept: np.ndarray | None = None
        if is_remote(folder):  # now, rather than in each of the threads that read a bucket
            self.read(0, 1)

    def __len__(self) -> int:
        return self._starts[-1]

    @property
    def largest_id(self) -> int:
        return max(shard.largest_id for shard in self.shards)

    def read(self, start: int, stop: int) -> np.ndarray:
        """Past its end the stream begins again."""
        if len(self) > KEPT_TOKENS or stop - start > LONGEST_ROW:
            return self._read_shards(start, stop)
        if self._kept is None:
            self._kept = np.resize(self._read_shards(0, len(self)), len(self) + LONGEST_ROW)
        return self._kept[start % len(self) :][: stop - start].copy()

    def _read_shards(self, start: int, stop: int) -> np.ndarray:
        out = np.empty(stop - start, np.int32)
        filled = 0
        while filled < len(out):
            position = (start + filled) % len(self)
            index = bisect.bisect_right(self._starts, position) - 1
            shard, offset = self.shards[index], position - self._starts[index]
            tokens = shard.read(self.folder, offset, min(shard.tokens, offset + len(out) - filled))
            if tokens is None:
                raise self._damaged(shard)
            out[filled : filled + len(tokens)] = tokens
            filled += len(tokens)
        return out

    def counts(self, vocab_size: int) -> np.ndarray:
        """How often each id comes."""
        spans = itertools.pairwise(self._starts)
        return sum(np.bincount(self.read(*span), minlength=vocab_size) for span in spans)  # type: ignore[return-value]

    def find(self, token: int) -> np.ndarray:
        """Every place that holds `token`."""
        return np.concatenate([self._find_in(index, token) for index in range(len(self.shards))])

    def between(self, token: int, place: int) -> range:
        """From the last `token` up to `place`, to the next one. It reads only nearby shards."""
        here = bisect.bisect_right(self._starts, place) - 1
        start, stop = 0, len(self)
        for found in (self._find_in(index, token) for index in range(here, -1, -1)):
            if count := found.searchsorted(place, "right"):
                start = int(found[count - 1])
                break
        for found in (self._find_in(index, token) for index in range(here, len(self.shards))):
            if (count := found.searchsorted(place, "right")) < len(found):
                stop = int(found[count])
                break
        return range(start, stop)

    def _find_in(self, shard: int, token: int) -> np.ndarray:
        if (shard, token) not in self._found:
            start, stop = self._starts[shard : shard + 2]
            self._found[shard, token] = start + np.flatnonzero(self.read(start, stop) == token)
        return self._found[shard, token]

    def _damaged(self, shard: Shard) -> UserError:
        return UserError(
            f"the token cache {self.folder} is damaged in {shard.file}; "
            "`lm-zoo prepare` with the same config mends it"
        )
