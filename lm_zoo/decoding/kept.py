"""A Transformer's cache, kept from one prompt to the next, which then reads only what is new."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lm_zoo.data.batches import bucket, common_start
from lm_zoo.decoding.reading import Reader, Reading
from lm_zoo.models.attention import Layout

CHUNK = 32  # tokens read at once; one shape, so that no prompt's length compiles
SHORTEST = 1024  # each length of cache compiles


class KeptCache:
    """Of one row. `ids` are the tokens that it holds, and `read_count` all that it was given."""

    def __init__(self, reader: Reader, jit: Callable[..., Any]) -> None:
        self.reader, self.ids, self.read_count = reader, list[int](), 0
        self._cache: Any = None
        self._length = 0
        self._extend = jit(self._read_chunk, donate_argnums=1)

    def read(self, params: Any, ids: Sequence[int], room: int) -> Reading:
        """The prompt, with room for so many more tokens. The cache is lent until `keep`."""
        shared = common_start([self.ids, list(ids[:-1])])
        cache = self._cache
        self.forget()
        length = min(bucket(len(ids) + room + CHUNK, SHORTEST), self.reader.context + 2 * CHUNK)
        if cache is None or length > self._length:
            cache, self._length = self._grown(params, cache, length), length
        for start in range(shared, len(ids), CHUNK):
            chunk = ids[start : start + CHUNK]
            tokens_1W = np.array([[*chunk, *[0] * (CHUNK - len(chunk))]], np.int32)
            reading = self._extend(params, cache, tokens_1W, start, len(chunk))
            cache = reading.cache
        self.read_count += len(ids) - shared
        return reading

    def keep(self, reading: Reading, ids: Sequence[int]) -> None:
        self._cache, self.ids = reading.cache, list(ids)

    def forget(self) -> None:
        self._cache, self.ids = None, []

    def _grown(self, params: Any, cache: Any, length: int) -> Any:
        one = functools.partial(self.reader.begin, room=length - 1)
        shapes = jax.eval_shape(one, params, np.zeros((1, 1), np.int32), np.ones(1, np.int32)).cache
        if cache is None:
            return jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), shapes)

        def grow(x: jax.Array, like: Any) -> jax.Array:
            return jnp.pad(x, [(0, a - b) for a, b in zip(like.shape, x.shape, strict=True)])

        return jax.tree.map(lambda x, like: grow(x, like) if x.ndim else x, cache, shapes)

    def _read_chunk(
        self, params: Any, cache: Any, tokens_1W: jax.Array, start: jax.Array, count: jax.Array
    ) -> Reading:
        """Whatever lies beyond the count of filled places is never seen, and is written over."""

        def filled_to(cache: Any, place: jax.Array) -> Any:
            return jax.tree.map(lambda x: x if x.ndim else jnp.asarray(place, x.dtype), cache)

        positions_1W = jnp.minimum(start + jnp.arange(CHUNK), self.reader.context - 1)[None]
        variables = {"params": params, "cache": filled_to(cache, start)}
        layout = Layout(positions_1W, jnp.ones_like(positions_1W))
        reading = self.reader.read(variables, tokens_1W, layout, last=count - 1)
        return dataclasses.replace(reading, cache=filled_to(reading.cache, start + count))
