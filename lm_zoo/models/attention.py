"""The one attention layer. A variant subclasses it, overrides `attend`, and inherits the cache.

Shapes: B batch, T queries, S keys, D model width, N heads, K key/value heads, H head size.
"""

import dataclasses
import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import DTypeLike

from lm_zoo.models import hooks, kernels
from lm_zoo.models.config import HEAD_SIZE, ModelConfig
from lm_zoo.models.kernels import Visibility
from lm_zoo.models.layers import Dense, Dropout, rotate, unit_rms
from lm_zoo.models.matmul import activation_dtype
from lm_zoo.registry import register


@struct.dataclass
class Layout:
    """Where each token stands. Tokens see only their own segment: a document, or padding."""

    positions_BT: jax.Array
    segments_BT: jax.Array | None = None
    # Opens a key/value cache of this many tokens. Later calls pass that cache and append to it.
    cache_length: int = struct.field(pytree_node=False, default=0)

    @staticmethod
    def whole(tokens_BT: jax.Array) -> "Layout":
        """Each row is one text."""
        return Layout(jnp.arange(tokens_BT.shape[1])[None])

    @staticmethod
    def of(segments_BT: jax.Array) -> "Layout":
        """Each run of equal ids is a text, with positions from 0. A padding mask will do."""
        segments_BT, slots_T = jnp.asarray(segments_BT, jnp.int32), jnp.arange(segments_BT.shape[1])
        starts_BT = segments_BT != jnp.roll(segments_BT, 1, axis=1)
        return Layout(slots_T - jax.lax.cummax(starts_BT * slots_T, axis=1), segments_BT)


@struct.dataclass
class Memory:
    """An encoder's output. A target's segment reads the source's segment of the same id."""

    states_BSD: jax.Array
    segments_BS: jax.Array | None


@register("attention", "standard")
class Attention(nn.Module):
    config: ModelConfig
    dtype: DTypeLike
    train: bool
    causal: bool

    @nn.compact
    def __call__(
        self, x_BTD: jax.Array, layout: Layout, first_values_BTKH: jax.Array | None
    ) -> tuple[jax.Array, jax.Array]:
        """The update to the residual stream, and this layer's values."""
        config = self.config
        q_BTNH, k_BTKH, v_BTKH = (self._heads(x_BTD, name) for name in ("query", "key", "value"))
        if config.value_residual and first_values_BTKH is not None:
            mix = self.param("value_mix", nn.initializers.constant(0.5), ()).astype(v_BTKH.dtype)
            v_BTKH = (1 - mix) * v_BTKH + mix * first_values_BTKH
        if config.qk_norm:
            q_BTNH, k_BTKH = (unit_rms(x, config.norm_epsilon) for x in (q_BTNH, k_BTKH))
        if config.positions == "rope":
            q_BTNH = rotate(q_BTNH, layout.positions_BT, config.rope_base)
            k_BTKH = rotate(k_BTKH, layout.positions_BT, config.rope_base)

        seen = Visibility(self.causal, config.window, layout.segments_BT, layout.segments_BT)
        k_BSKH, v_BSKH = k_BTKH, v_BTKH
        if self.is_mutable_collection("cache") and not self.is_initializing():
            k_BSKH, v_BSKH, seen = self._remember(k_BTKH, v_BTKH, seen, layout.cache_length)
        return self._out(self.attend(self._tempered(q_BTNH), k_BSKH, v_BSKH, seen)), v_BTKH

    def attend(
        self, q_BTNH: jax.Array, k_BSKH: jax.Array, v_BSKH: jax.Array, visibility: Visibility
    ) -> jax.Array:
        """Mixes the values that each query may see, giving [B, T, N, H]."""
        (_, queries, _, head_size), keys = q_BTNH.shape, k_BSKH.shape[1]
        both = math.gcd(queries, keys)  # even only if each is
        kernel, _ = kernels.choose_kernel(self.dtype, both, head_size, self.dropout_rate)
        is_cached = queries != keys and self.is_mutable_collection("cache")
        if kernel == "plain" or is_cached:
            dtype = self.cache_dtype if is_cached else self.dtype
            return kernels.plain_attention(
                q_BTNH, k_BSKH, v_BSKH, visibility, dtype, drop=self.drop
            )
        fused = kernels.cudnn_attention if kernel == "cudnn" else kernels.splash_attention
        return hooks.active().attention(fused, q_BTNH, k_BSKH, v_BSKH, visibility)

    @property
    def dropout_rate(self) -> float:
        return (self.config.attention_dropout or 0.0) if self.train else 0.0

    @property
    def cache_dtype(self) -> DTypeLike:
        """A CPU would convert and transpose the whole of a bfloat16 cache at every step."""
        return activation_dtype(self.dtype)

    def drop(self, weights_BNTS: jax.Array) -> jax.Array:
        return Dropout(self.dropout_rate)(weights_BNTS)

    @nn.nowrap
    def _heads(self, x_BTD: jax.Array, name: str) -> jax.Array:
        config = self.config
        count = config.heads if name == "query" else config.kv_heads
        y = Dense(config, self.dtype, count * config.head_size, name=name)(x_BTD)
        return y.reshape(*y.shape[:2], count, config.head_size)

    @nn.nowrap
    def _tempered(self, q_BTNH: jax.Array) -> jax.Array:
        """muP divides scores by the head size, not its root. The two agree at the usual size."""
        config = self.config
        return q_BTNH * (HEAD_SIZE / config.head_size) ** 0.5 if config.mup_width else q_BTNH

    @nn.nowrap
    def _out(self, y_BTNH: jax.Array) -> jax.Array:
        out = Dense(self.config, self.dtype, self.config.width, residual=True, name="out")
        return out(y_BTNH.reshape(*y_BTNH.shape[:2], -1))

    def _remember(
        self, k_BTKH: jax.Array, v_BTKH: jax.Array, visibility: Visibility, length: int
    ) -> tuple[jax.Array, jax.Array, Visibility]:
        """Appends to the cache, and returns every key and value so far."""
        first_call = not self.has_variable("cache", "filled")
        filled = self.variable("cache", "filled", jnp.zeros, (), jnp.int32)
        offset = filled.value
        filled.value += k_BTKH.shape[1]

        def append(name: str, new: jax.Array, axis: int) -> jax.Array:
            shape = (*new.shape[:axis], length, *new.shape[axis + 1 :])
            cache = self.variable("cache", name, jnp.zeros, shape, new.dtype)
            cache.value = jax.lax.dynamic_update_slice_in_dim(cache.value, new, offset, axis)
            return cache.value

        # Heads come first in the cache, as the products read it, so that no step transposes it.
        k_BSKH = append("keys", k_BTKH.swapaxes(1, 2).astype(self.cache_dtype), 2).swapaxes(1, 2)
        v_BSKH = append("values", v_BTKH.swapaxes(1, 2).astype(self.cache_dtype), 2).swapaxes(1, 2)
        segments_BS = visibility.key_segments_BS
        if segments_BS is not None:
            segments_BS = append("segments", segments_BS, 1)
        if first_call:  # a prompt sees only itself, so it can take a fused kernel
            return k_BTKH, v_BTKH, visibility
        return (
            k_BSKH,
            v_BSKH,
            dataclasses.replace(visibility, key_segments_BS=segments_BS, offset=offset),
        )


class CrossAttention(Attention):
    """Queries from a decoder; keys and values from an encoder, which decoding projects once."""

    @nn.compact
    def __call__(self, x_BTD: jax.Array, layout: Layout, memory: Memory) -> jax.Array:  # type: ignore[override]
        def project(name: str) -> jax.Array:
            if self.has_variable("memory", name):
                return self.get_variable("memory", name).swapaxes(1, 2)
            y_BSKH = self._heads(memory.states_BSD, name)
            if self.is_mutable_collection("memory") and not self.is_initializing():
                self.put_variable("memory", name, y_BSKH.swapaxes(1, 2).astype(self.cache_dtype))
            return y_BSKH

        q_BTNH, k_BSKH, v_BSKH = self._heads(x_BTD, "query"), project("key"), project("value")
        # The beams of one source are neighbouring rows. As queries of one row, they share its keys.
        shared_BTNH = self._tempered(q_BTNH).reshape(len(k_BSKH), -1, *q_BTNH.shape[2:])
        segments_BT = (
            jnp.ones(x_BTD.shape[:2], int) if layout.segments_BT is None else layout.segments_BT
        )
        seen = Visibility(causal=False)
        if memory.segments_BS is not None:
            seen = Visibility(False, None, segments_BT.reshape(len(k_BSKH), -1), memory.segments_BS)
        return self._out(self.attend(shared_BTNH, k_BSKH, v_BSKH, seen).reshape(q_BTNH.shape))
