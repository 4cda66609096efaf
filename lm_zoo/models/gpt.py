"""The decoder-only language model. Shapes: B batch, T time, D model width, V vocabulary."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from lm_zoo.models.attention import Layout
from lm_zoo.models.config import TransformerConfig
from lm_zoo.models.layers import Norm, OutputLayer
from lm_zoo.models.matmul import activation_dtype
from lm_zoo.models.transformer import Stack
from lm_zoo.registry import register


@register("model", "gpt")
class GPT(nn.Module):
    config: TransformerConfig
    dtype: DTypeLike = jnp.float32

    def __call__(
        self, tokens_BT: jax.Array, layout: Layout | None = None, *, train: bool = False
    ) -> jax.Array:
        """Logits for the token after each one, [B, T, V]."""
        features_BTD, output_layer = self.features(tokens_BT, layout, train=train)
        return output_layer(features_BTD)

    @nn.compact
    def features(
        self, tokens_BT: jax.Array, layout: Layout | None = None, *, train: bool = False
    ) -> tuple[jax.Array, OutputLayer]:
        """The last hidden states, and the layer that turns them into logits."""
        config, normal = self.config, nn.initializers.normal
        zero_init = config.init == "zero"
        layout = layout or Layout(jnp.arange(tokens_BT.shape[1])[None])

        # A tied table is also the output layer, where unit vectors would give huge logits.
        std = 1.0 if zero_init and not config.tie_embeddings else 0.02
        tokens_VD = self.param("token_embedding", normal(std), (config.vocab_size, config.width))
        x_BTD = jnp.take(tokens_VD, tokens_BT, axis=0)
        if config.positions == "learned":
            table = self.param("position_embedding", normal(0.01), (config.context, config.width))
            x_BTD += jnp.take(table, layout.positions_BT, axis=0)
        x_BTD = x_BTD.astype(activation_dtype(self.dtype))
        if config.embedding_norm:
            x_BTD = Norm(config, name="embedding_norm")(x_BTD)
        x_BTD = nn.Dropout(config.dropout, deterministic=not train)(x_BTD)

        x_BTD = Stack(config, self.dtype, causal=True, name="decoder")(x_BTD, layout, train=train)

        kernel_DV = tokens_VD.T
        if not config.tie_embeddings:
            kernel_DV = self.param("head", normal(0.0 if zero_init else 0.02), kernel_DV.shape)
        return x_BTD, OutputLayer(kernel_DV, config.vocab_size, config.logit_cap, self.dtype)
