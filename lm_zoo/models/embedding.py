"""From tokens to the first block's input, and the token table that every family starts from.

Shapes: B batch, T time, D model width, V vocabulary.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from lm_zoo.models import hooks
from lm_zoo.models.attention import Layout
from lm_zoo.models.config import ModelConfig
from lm_zoo.models.layers import Dropout, Norm, OutputLayer, initializer
from lm_zoo.models.matmul import activation_dtype


class TokenModel(nn.Module):
    """Holds the token table, and the output layer that may be tied to it."""

    config: ModelConfig
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        config, shape = self.config, (self.config.vocab_size, self.config.width)
        self.tokens_VD = self.param("token_embedding", initializer(config, "tokens"), shape)
        if config.has_output_matrix:
            shape = (config.feature_width, config.vocab_size)
            self.head_DV = self.param("head", initializer(config, "head"), shape)
        if config.value_head:  # its weights, and then its bias
            self.param("value_head", nn.initializers.zeros, (config.feature_width + 1,))
        if not config.is_transformer:
            self.head_bias_V = self.param("head_bias", nn.initializers.zeros, (config.vocab_size,))

    def look_up(self, tokens_BT: jax.Array) -> jax.Array:
        x_BTD = jnp.take(hooks.active().vocabulary(self.tokens_VD, 0), tokens_BT, axis=0)
        return x_BTD * self.config.base_width**0.5 if self.config.scale_embeddings else x_BTD

    def to_logits(
        self, x_BTD: jax.Array, bias_V: jax.Array | None = None
    ) -> tuple[jax.Array, OutputLayer]:
        """The output layer's input, and the layer itself."""
        config = self.config
        bias_V = bias_V if config.is_transformer else self.head_bias_V
        kernel_DV = self.head_DV if config.has_output_matrix else self.tokens_VD.T
        x_BTD = x_BTD * config.base_width**-0.5 if config.scale_logits else x_BTD
        x_BTD = x_BTD / config.widening if config.mup_width else x_BTD
        return x_BTD, OutputLayer(
            kernel_DV,
            config.vocab_size,
            config.logit_cap,
            self.dtype,
            bias_V,
            config.tie_embeddings,
        )


class CausalModel(TokenModel):
    """Reads from left to right. A subclass has `features`, which gives what `to_logits` does."""

    def __call__(
        self, tokens_BT: jax.Array, layout: Layout | None = None, *, train: bool = False
    ) -> jax.Array:
        """Logits for the token after each one, [B, T, V]."""
        features_BTD, output_layer = self.features(tokens_BT, layout, train=train)
        return output_layer(features_BTD)


class Input(nn.Module):
    """Adds positions to embedded tokens, then any norm and dropout."""

    config: ModelConfig
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x_BTD: jax.Array, positions_BT: jax.Array, *, train: bool) -> jax.Array:
        config = self.config
        if config.positions == "learned":
            shape = (config.position_offset + config.context, config.width)
            table = self.param("position_embedding", initializer(config, "positions"), shape)
            table = hooks.active().whole(table)
            x_BTD += jnp.take(table, config.position_offset + positions_BT, axis=0)
        elif config.positions == "sinusoidal":
            x_BTD += jnp.take(sinusoids(config.context, config.width), positions_BT, axis=0)
        x_BTD = x_BTD.astype(activation_dtype(self.dtype))
        if config.embedding_norm:
            x_BTD = Norm(config, name="embedding_norm")(x_BTD)
        return Dropout(train * config.dropout)(x_BTD)


def sinusoids(length: int, width: int) -> jax.Array:
    """[length, width]: sines at even places, and at odd ones the cosine of the same angle."""
    places_D = jnp.arange(width)
    angles = jnp.arange(length)[:, None] * 10_000.0 ** (-(places_D - places_D % 2) / width)
    # Without the barrier, the lookup works them out again for every row.
    return jax.lax.optimization_barrier(jnp.where(places_D % 2, jnp.cos(angles), jnp.sin(angles)))
