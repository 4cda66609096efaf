"""Whole texts, or pairs of them, packed into rows, so that short sentences leave little padding."""

import logging

import numpy as np

from lm_zoo.data.config import DataConfig
from lm_zoo.data.shards import TokenStream
from lm_zoo.data.tokenizer import Tokenizer
from lm_zoo.errors import require

log = logging.getLogger(__name__)

BLOCK = 512  # pairs that are packed together


class PackedPairs:
    """The longer side's rows are `seq_len` long. Outside a mixture, the other's are to scale."""

    def __init__(
        self,
        stream: TokenStream,
        tokenizer: Tokenizer,
        seq_len: int,
        config: DataConfig,
        most_skipped: float,
    ) -> None:
        """`most_skipped` is the share of the pairs that `skip_long_pairs` may leave out."""
        self.stream, self.tokenizer = stream, tokenizer
        self._most = seq_len - len(tokenizer.opening) - 1
        ends, marks = stream.find(tokenizer.end_id), stream.find(tokenizer.mark_id)
        self._places = np.stack([ends, marks, np.append(ends[1:], len(stream))], axis=1)
        lengths_N2 = np.diff(self._places) + len(tokenizer.opening)

        if len(lone := np.flatnonzero(np.diff(self._places).min(1) == 1)):
            log.warning(
                "%d pairs have an empty side, first pair %d; check that the two sides line up",
                *(len(lone), lone[0] + 1),
            )
        if config.cut_long_pairs and (cut := np.sum(lengths_N2.max(1) > seq_len)):
            log.warning("%d of %d pairs were cut to fit seq_len (%d)", cut, len(ends), seq_len)
            lengths_N2 = lengths_N2.clip(max=seq_len)
        fits_N = lengths_N2.max(1) <= seq_len
        if not fits_N.all():
            too_long = f"{np.sum(~fits_N):,} of {len(fits_N):,} pairs are longer than seq_len"
            require(
                config.skip_long_pairs and fits_N.any() and np.mean(~fits_N) <= most_skipped,
                f"{too_long} ({seq_len}), first pair {fits_N.argmin() + 1}; raise it to "
                f"{lengths_N2.max()}, or leave them out with --config.data.skip_long_pairs=true",
            )
            log.warning("%s (%d), and are left out", too_long, seq_len)
        kept = np.random.default_rng(0).permutation(np.flatnonzero(fits_N))
        lengths_N2 = lengths_N2[kept]

        wanted = np.maximum(
            seq_len * lengths_N2.sum(0) // lengths_N2.sum(0).max(), lengths_N2.max(0)
        )
        wanted = np.maximum(wanted, bool(config.weights) * seq_len)
        self.lengths: list[int] = np.minimum(seq_len, wanted + -wanted % 8).tolist()
        rows_N = assign_rows(lengths_N2, self.lengths)
        order = rows_N.argsort(kind="stable")
        self._pairs = kept[order]
        self._row_starts = np.flatnonzero(np.diff(rows_N[order], prepend=-1, append=-1))

    def __len__(self) -> int:
        return len(self._row_starts) - 1

    def row(self, index: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each source and target in that row, without control tokens."""
        start, stop = self._row_starts[index : index + 2]
        found = []
        for end, mark, next_end in self._places[self._pairs[start:stop]].tolist():
            tokens = self.stream.read(end, next_end)
            found.append(
                (tokens[1 : mark - end][: self._most], tokens[mark - end + 1 :][: self._most])
            )
        return found


def assign_rows(lengths_N2: np.ndarray, room_2: list[int]) -> np.ndarray:
    """A row for each pair. All blocks advance together, so millions of pairs take seconds.

    A block starts with the fewest rows that could hold it. Longest first, each pair takes the one
    whose room is most like its own shape, which fills both sides evenly; or else a new one.
    """
    blocks = -(-len(lengths_N2) // BLOCK)
    padded = np.pad(lengths_N2, ((0, blocks * BLOCK - len(lengths_N2)), (0, 0)))
    sources, targets = padded.astype(np.float32).T.reshape(2, blocks, BLOCK)
    source_shares, target_shares = sources / room_2[0], targets / room_2[1]
    fewest = np.ceil(np.maximum(source_shares.sum(1), target_shares.sum(1)))[:, None]
    source_room, target_room = (np.full((blocks, BLOCK), room, np.float32) for room in room_2)
    rows, each = np.empty((blocks, BLOCK), np.int64), np.arange(blocks)
    reach = min(BLOCK, int(fewest.max()) + 1)
    for pair in np.argsort(-(source_shares + target_shares), axis=1, kind="stable").T:
        source, target = sources[each, pair, None], targets[each, pair, None]
        left, right, numbers = source_room[:, :reach], target_room[:, :reach], np.arange(reach)
        likeness = left * (source / room_2[0] ** 2) + right * (target / room_2[1] ** 2)
        merit = np.where(numbers < fewest, likeness, -numbers.astype(np.float32))
        row = np.where((left >= source) & (right >= target), merit, -np.inf).argmax(1)
        source_room[each, row] -= source[:, 0]
        target_room[each, row] -= target[:, 0]
        rows[each, pair], reach = each * BLOCK + row, min(BLOCK, max(reach, row.max() + 2))
    return rows.ravel()[: len(lengths_N2)]


def fill_rows(lengths_N: np.ndarray, room: int, most: int) -> list[np.ndarray]:
    """Rows of at most `most` texts, by index. Even with few texts a row, little room is left.

    The longest text left opens a row. Next comes one that fills it, or else one of two that do, or
    else one of the commonest length.
    """
    waiting: list[list[int]] = [[] for _ in range(room + 1)]
    mixed = np.random.default_rng(0).permutation(len(lengths_N))  # a file may be sorted by label
    for index, length in zip(mixed.tolist(), lengths_N[mixed].tolist(), strict=True):
        waiting[length].append(index)
    counts, rows = np.bincount(lengths_N, minlength=room + 1), []
    while len(present := counts.nonzero()[0]):
        row, left, length = [], room, int(present[-1])
        while length:
            row.append(waiting[length].pop())
            counts[length] -= 1
            left -= length
            length = _next_length(counts[: left + 1]) if len(row) < most else 0
        rows.append(np.array(row))
    return rows


def _next_length(counts: np.ndarray) -> int:
    """Of the texts that still fit, by length; 0 if there are none."""
    room, present = len(counts) - 1, counts.nonzero()[0]
    if not len(present) or counts[room]:
        return room * bool(len(present))
    if (pairs := counts * counts[::-1]).any():
        return int(pairs.argmax())
    leaves_room = counts[: room - present[0] + 1]
    return int(leaves_room.argmax() if leaves_room.any() else present[-1])
