"""Batches from a token stream. A training row is a pure function of the seed and its number."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lm_zoo.data.shards import TokenStream
from lm_zoo.errors import require

Batch = dict[str, Any]  # arrays with rows first


def windows_per_epoch(tokens: int, seq_len: int) -> int:
    return -(-tokens // seq_len)


def bucket(size: int, least: int) -> int:
    """Rounds a shape up to a power of two, so that new sizes seldom compile."""
    return max(least, 1 << int(size - 1).bit_length())


def common_start(texts: Sequence[Any]) -> int:
    """How many first tokens, or characters, all of them share."""
    pairs = zip(min(texts), max(texts), strict=False)
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))


def require_fit(encoded: Sequence[Sequence[int]], context: int, noun: str, way_out: str) -> None:
    for number, ids in enumerate(encoded, 1):
        require(
            len(ids) <= context,
            f"{noun} {number} has {len(ids)} tokens and the model reads {context}; {way_out}",
        )


def by_length(
    encoded: Sequence[Sequence[int]], longest: int, batch_tokens: int
) -> Iterator[tuple[list[int], np.ndarray]]:
    """Texts of like length as a few shapes of batch: their indices, and rows padded with -1."""
    waiting = sorted(range(len(encoded)), key=lambda index: -len(encoded[index]))
    while waiting:
        length = min(bucket(len(encoded[waiting[0]]), 16), longest)
        rows = np.full(
            (min(bucket(len(encoded), 1), max(1, batch_tokens // length)), length), -1, np.int32
        )
        chosen, waiting = waiting[: len(rows)], waiting[len(rows) :]
        for row, index in enumerate(chosen):
            rows[row, : len(encoded[index])] = encoded[index]
        yield chosen, rows


def shuffle(rows: Sequence[int], size: int, seed: int, stride: int = 1) -> list[int]:
    """The start of each row's window. Each epoch takes all `size`, from a new offset and order."""
    epochs, places = np.divmod(np.asarray(rows, np.int64), size)
    starts = np.empty(len(rows), np.int64)
    for epoch in np.unique(epochs).tolist():
        keys = _epoch_keys(seed, epoch)
        order = permute(places[epochs == epoch], size, keys[1:])
        starts[epochs == epoch] = order * stride + int(keys[0]) % stride
    return starts.tolist()


def shuffled_batch(tokens: TokenStream, seq_len: int, rows: Sequence[int], seed: int) -> Batch:
    """Packed windows, which cover every token in each epoch."""
    starts = shuffle(rows, windows_per_epoch(len(tokens), seq_len), seed, seq_len)
    windows = np.stack([tokens.read(start, start + seq_len + 1) for start in starts])
    return _next_token_batch(windows, np.ones((len(rows), seq_len), np.float32))


def lane_batch(tokens: TokenStream, seq_len: int, rows: Sequence[int], lanes: int) -> Batch:
    """Each row goes on where the same row of the last batch stopped, from epoch to epoch."""
    per_lane = -(-windows_per_epoch(len(tokens), seq_len) // lanes)
    starts = ((row % lanes * per_lane + row // lanes) * seq_len for row in rows)
    windows = np.stack([tokens.read(start, start + seq_len + 1) for start in starts])
    return _next_token_batch(windows, np.ones((len(rows), seq_len), np.float32))


def scoring_lanes(
    tokens: TokenStream, seq_len: int, lanes: int, limit: int | None = None
) -> Iterator[Batch]:
    """The first `limit` targets, each once, in so many stretches that are read side by side."""
    targets = min(len(tokens) - 1, limit or len(tokens))
    edges = np.linspace(0, targets, lanes + 1).astype(int)
    for done in range(0, np.diff(edges).max(), seq_len):
        starts = edges[:-1] + done
        windows = np.stack([tokens.read(x, x + seq_len + 1) for x in starts.tolist()])
        is_own = starts[:, None] + np.arange(seq_len) < edges[1:, None]
        yield _next_token_batch(windows, is_own.astype(np.float32))


def stacked(rows: Iterator[Batch], size: int) -> Iterator[Batch]:
    while some := list(itertools.islice(rows, size)):
        yield stack(some, size)


def stack(rows: Sequence[Batch], size: int = 0) -> Batch:
    """Single rows as a batch, filled up to `size` with rows of zeros."""
    batch = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
    return fill(batch, size) if size > len(rows) else batch


def fill(batch: Batch, size: int) -> Batch:
    return {k: np.pad(x, [(0, size - len(x))] + [(0, 0)] * (x.ndim - 1)) for k, x in batch.items()}


def in_batches(batch: Batch, size: int) -> Iterator[Batch]:
    """Its rows, so many at a time. The last batch is filled up."""
    for start in range(0, len(next(iter(batch.values()))), size):
        yield fill({name: x[start : start + size] for name, x in batch.items()}, size)


def packed(texts: Sequence[Any], length: int) -> tuple[np.ndarray, np.ndarray]:
    """The texts end to end, and which text each token is in. Texts count from 1; 0 is padding."""
    tokens, segments = np.zeros((2, length), np.int32)
    start = 0
    for number, text in enumerate(texts, 1):
        tokens[start : start + len(text)], segments[start : start + len(text)] = text, number
        start += len(text)
    return tokens, segments


def scoring_batches(
    tokens: TokenStream,
    seq_len: int,
    batch_size: int,
    stride: int | None = None,
    limit: int | None = None,
) -> Iterator[Batch]:
    """Windows in order, `stride` apart, in which each of the first `limit` targets weighs once."""
    stride = stride or seq_len
    targets = min(len(tokens) - 1, limit or len(tokens))
    starts = range(0, max(1, targets - (seq_len - stride)), stride)
    for first in range(0, len(starts), batch_size):
        rows = np.zeros((batch_size, seq_len + 1), np.int32)
        weights = np.zeros((batch_size, seq_len), np.float32)
        for row, start in enumerate(starts[first : first + batch_size]):
            length = min(seq_len, targets - start)
            rows[row, : length + 1] = tokens.read(start, start + length + 1)
            weights[row, seq_len - stride if start else 0 : length] = 1
        yield _next_token_batch(rows, weights)


def permute(places: np.ndarray, size: int, keys: np.ndarray) -> np.ndarray:
    """Where a keyed shuffle of range(size) sends `places`, in constant memory.

    A Feistel network permutes a power of four; a value that lands past `size` goes round again.
    """
    half = np.uint64(max(1, ((size - 1).bit_length() + 1) // 2))
    mask = (np.uint64(1) << half) - np.uint64(1)
    values, pending = places.astype(np.uint64), np.ones(len(places), bool)
    while pending.any():
        left, right = values[pending] >> half, values[pending] & mask
        for key in keys:
            mixed = (right ^ key) * np.uint64(0xBF58476D1CE4E5B9)
            mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)
            left, right = right, left ^ (mixed >> (np.uint64(64) - half))
        values[pending] = (left << half) | right
        pending = values >= size
    return values.astype(np.int64)


@functools.lru_cache(maxsize=4)
def _epoch_keys(seed: int, epoch: int) -> np.ndarray:
    return np.random.SeedSequence([seed, epoch]).generate_state(7, np.uint64)


def _next_token_batch(rows: np.ndarray, weights: np.ndarray) -> Batch:
    return {"inputs": rows[:, :-1], "targets": rows[:, 1:], "weights": weights}
