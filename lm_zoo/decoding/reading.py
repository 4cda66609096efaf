"""What a model has read so far, and how it reads one more token: the same for every search.

Shapes: B prompts, R rows (each prompt's beams, side by side), P padded prompt, V vocabulary.
Prompts are padded on the left, in a segment of their own, so no row depends on its neighbours.
"""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct, traverse_util

from lm_zoo.models.attention import Layout, Memory
from lm_zoo.models.encoder_decoder import Translator
from lm_zoo.models.layers import take_rows

SLOTS = 4


@struct.dataclass
class Reading:
    cache: Any
    logits_RV: jax.Array  # for the next token
    positions_R: jax.Array  # of the next token
    # An encoder's output and its keys and values, which all beams of a prompt share.
    memory: Memory | None = None
    projected: Any = None

    def take(self, rows_R: jax.Array) -> "Reading":
        cache, logits_RV, positions_R = jax.tree.map(
            lambda x: x.at[rows_R].get(mode="promise_in_bounds") if x.ndim else x,
            (self.cache, self.logits_RV, self.positions_R),
        )
        return Reading(cache, logits_RV, positions_R, self.memory, self.projected)

    def reorder(self, parents_R: jax.Array, alike: jax.Array, written: jax.Array) -> "Reading":
        """As `take`, among beams with `written` new tokens, whose first `alike` are their parent's.

        A CPU moves only the others' keys and values, in place. Their room is a multiple of `SLOTS`.
        """
        cache = traverse_util.flatten_dict(self.cache)
        long = {path: x for path, x in cache.items() if path[-1] in ("keys", "values")}
        if not long or jax.default_backend() != "cpu":
            return self.take(parents_R)
        first = next(x for path, x in cache.items() if path[-1] == "filled") - written

        def move(turn: jax.Array, long: Any) -> Any:
            def moved(x_RKSH: jax.Array) -> jax.Array:
                part = jax.lax.dynamic_slice_in_dim(x_RKSH, first + turn * SLOTS, SLOTS, 2)
                part = take_rows(part, parents_R)
                return jax.lax.dynamic_update_slice_in_dim(x_RKSH, part, first + turn * SLOTS, 2)

            return jax.tree.map(moved, long)

        rest = dataclasses.replace(self, cache={k: x for k, x in cache.items() if k not in long})
        long = jax.lax.fori_loop(alike // SLOTS, -(-written // SLOTS), move, long)
        rest = rest.take(parents_R)
        return dataclasses.replace(rest, cache=traverse_util.unflatten_dict(rest.cache | long))


@dataclasses.dataclass(frozen=True)
class Reader:
    module: nn.Module
    context: int
    vocab_size: int  # the tokenizer's; a model may have more rows, which are never chosen
    start_id: int  # what an encoder-decoder's decoder reads first

    @property
    def has_encoder(self) -> bool:
        return isinstance(self.module, Translator)

    def begin(self, params: Any, tokens_BP: jax.Array, lengths_B: jax.Array, room: int) -> Reading:
        """Reads the prompts, leaving `room` in the cache for new tokens."""
        rows, padded = tokens_BP.shape
        positions_BP = jnp.arange(padded) - (padded - lengths_B)[:, None]
        layout = Layout(jnp.maximum(positions_BP, 0), (positions_BP >= 0).astype(jnp.int32))
        memory: Any = None
        if self.has_encoder:
            memory = self.module.apply({"params": params}, tokens_BP, layout, method="encode")
            ones_B1 = jnp.ones((rows, 1), jnp.int32)
            tokens_BP, layout = self.start_id * ones_B1, Layout(0 * ones_B1, ones_B1)
        layout = dataclasses.replace(layout, cache_length=tokens_BP.shape[1] + room)
        return self.read({"params": params}, tokens_BP, layout, memory)

    def advance(self, params: Any, reading: Reading, tokens_R: jax.Array) -> Reading:
        positions_R1 = jnp.minimum(reading.positions_R, self.context - 1)[:, None]
        variables = {"params": params, "cache": reading.cache, "memory": reading.projected}
        layout = Layout(positions_R1, jnp.ones_like(positions_R1))
        return self.read(variables, tokens_R[:, None], layout, reading.memory)

    def read(
        self,
        variables: Any,
        tokens_RT: jax.Array,
        layout: Layout,
        memory: Memory | None = None,
        last: int | jax.Array = -1,
    ) -> Reading:
        """What follows the `last` of those tokens."""
        inputs = (tokens_RT, layout) if memory is None else (tokens_RT, layout, memory)
        outputs: Any = self.module.apply(
            variables, *inputs, method="features", mutable=["cache", "memory"]
        )
        (features_RTD, output_layer), kept = outputs
        logits_RV = output_layer(features_RTD[:, last])[:, : self.vocab_size]
        positions_R = layout.positions_BT[:, last] + 1
        return Reading(kept["cache"], logits_RV, positions_R, memory, kept.get("memory", {}))
