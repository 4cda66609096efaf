"""The one attention layer. A variant subclasses it, overrides `attend`, and inherits the cache.

Shapes: B batch, T queries, S keys, D model width, N heads, K key/value heads, H head size.
"""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import DTypeLike

from lm_zoo.models import kernels
from lm_zoo.models.config import TransformerConfig
from lm_zoo.models.kernels import Visibility
from lm_zoo.models.layers import Dense, rotate, unit_rms
from lm_zoo.registry import register


@struct.dataclass
class Layout:
    """Where each token stands. Tokens see only their own segment: a document, or padding."""

    positions_BT: jax.Array
    segments_BT: jax.Array | None = None
    # Opens a key/value cache of this many tokens. Later calls pass that cache and append to it.
    cache_length: int = struct.field(pytree_node=False, default=0)


@register("attention", "standard")
class Attention(nn.Module):
    config: TransformerConfig
    dtype: DTypeLike
    train: bool
    causal: bool

    @nn.compact
    def __call__(
        self, x_BTD: jax.Array, layout: Layout, first_values_BTKH: jax.Array | None
    ) -> tuple[jax.Array, jax.Array]:
        """The update to the residual stream, and this layer's values."""
        config = self.config

        def heads(name: str, count: int) -> jax.Array:
            y = Dense(config, self.dtype, count * config.head_size, name=name)(x_BTD)
            return y.reshape(*y.shape[:2], count, config.head_size)

        q_BTNH = heads("query", config.heads)
        k_BTKH, v_BTKH = heads("key", config.kv_heads), heads("value", config.kv_heads)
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
        y_BTD = self.attend(q_BTNH, k_BSKH, v_BSKH, seen).reshape(x_BTD.shape)
        return Dense(config, self.dtype, config.width, residual=True, name="out")(y_BTD), v_BTKH

    def attend(
        self, q_BTNH: jax.Array, k_BSKH: jax.Array, v_BSKH: jax.Array, visibility: Visibility
    ) -> jax.Array:
        """Mixes the values that each query may see, giving [B, T, N, H]."""
        _, length, _, head_size = q_BTNH.shape
        kernel, _ = kernels.choose_kernel(self.dtype, length, head_size, self.dropout_rate)
        if kernel == "plain" or length != k_BSKH.shape[1]:  # a cached step has too few queries
            return kernels.plain_attention(
                q_BTNH, k_BSKH, v_BSKH, visibility, self.dtype, drop=self.drop
            )
        fused = kernels.cudnn_attention if kernel == "cudnn" else kernels.splash_attention
        return fused(q_BTNH, k_BSKH, v_BSKH, visibility)

    @property
    def dropout_rate(self) -> float:
        return (self.config.attention_dropout or 0.0) if self.train else 0.0

    def drop(self, weights_BNTS: jax.Array) -> jax.Array:
        return nn.Dropout(self.dropout_rate, deterministic=False)(weights_BNTS)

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
        k_BSKH = append("keys", k_BTKH.swapaxes(1, 2).astype(self.dtype), 2).swapaxes(1, 2)
        v_BSKH = append("values", v_BTKH.swapaxes(1, 2).astype(self.dtype), 2).swapaxes(1, 2)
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
