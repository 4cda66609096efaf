"""Batches from a token stream. A training row is a pure function of the seed and its number."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from lm_zoo.data.shards import TokenStream

Batch = dict[str, Any]  # arrays with rows first


def windows_per_epoch(tokens: int, seq_len: int) -> int:
    return -(-tokens // seq_len)


def bucket(size: int, least: int) -> int:
    """Rounds a shape up to a power of two, so that new sizes seldom compile."""
    return max(least, 1 << int(size - 1).bit_length())


def shuffled_batch(
    tokens: TokenStream, seq_len: int, batch_size: int, seed: int, step: int
) -> Batch:
    """Packed windows. Each epoch covers every token, from a new offset and in a new order."""
    windows = windows_per_epoch(len(tokens), seq_len)
    epochs, places = np.divmod(step * batch_size + np.arange(batch_size), windows)
    starts = np.empty(batch_size, np.int64)
    for epoch in np.unique(epochs).tolist():
        keys = _epoch_keys(seed, epoch)
        order = permute(places[epochs == epoch], windows, keys[1:])
        starts[epochs == epoch] = order * seq_len + int(keys[0]) % seq_len
    rows = np.stack([tokens.read(start, start + seq_len + 1) for start in starts.tolist()])
    return _next_token_batch(rows, np.ones((batch_size, seq_len), np.float32))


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
