"""The one Transformer block, and the stack of them that every family wraps.

Shapes: B batch, T time, D model width, F hidden width, K key/value heads, H head size.
"""

import flax.linen as nn
import jax
from jax.typing import DTypeLike

from lm_zoo.models.attention import Layout
from lm_zoo.models.config import TransformerConfig
from lm_zoo.models.layers import ACTIVATIONS, Dense, Norm
from lm_zoo.registry import lookup


class Block(nn.Module):
    config: TransformerConfig
    dtype: DTypeLike
    train: bool
    causal: bool

    @nn.compact
    def __call__(
        self,
        x_BTD: jax.Array,
        embedded_BTD: jax.Array,
        layout: Layout,
        first_values_BTKH: jax.Array | None,
    ) -> tuple[jax.Array, jax.Array]:
        """Adds attention, then a feed-forward update, to the residual stream."""
        config, dtype = self.config, self.dtype
        drop = nn.Dropout(config.dropout, deterministic=not self.train)
        attention = lookup("attention", config.attention)
        attend = attention(config, dtype, self.train, self.causal, name="attention")

        if config.embedding_shortcut:
            keep = self.param("stream_mix", nn.initializers.ones, ())
            add = self.param("embedding_mix", nn.initializers.zeros, ())
            x_BTD = (keep * x_BTD + add * embedded_BTD).astype(x_BTD.dtype)

        h_BTD = Norm(config, name="attention_norm")(x_BTD)
        h_BTD, values_BTKH = attend(h_BTD, layout, first_values_BTKH)
        x_BTD = x_BTD + drop(h_BTD)

        h_BTD = Norm(config, name="mlp_norm")(x_BTD)
        h_BTF = Dense(config, dtype, config.hidden_width, name="mlp_in")(h_BTD)
        h_BTF = ACTIVATIONS[config.activation](h_BTF)
        h_BTD = Dense(config, dtype, config.width, residual=True, name="mlp_out")(h_BTF)
        return x_BTD + drop(h_BTD), values_BTKH


class Stack(nn.Module):
    config: TransformerConfig
    dtype: DTypeLike
    causal: bool

    @nn.compact
    def __call__(self, embedded_BTD: jax.Array, layout: Layout, *, train: bool) -> jax.Array:
        block = nn.remat(Block) if self.config.remat and train else Block
        x_BTD, first_values_BTKH = embedded_BTD, None
        for index in range(self.config.layers):
            layer = block(self.config, self.dtype, train, self.causal, name=f"layer_{index}")
            x_BTD, values_BTKH = layer(x_BTD, embedded_BTD, layout, first_values_BTKH)
            if index == 0:
                first_values_BTKH = values_BTKH
        return Norm(self.config, name="final_norm")(x_BTD)
