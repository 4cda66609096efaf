"""Small layers. Parameters and statistics are float32; products are in `dtype`.

Shapes: B batch, T time, D model width, N heads, H head size, V vocabulary.
"""

import functools
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import DTypeLike

from lm_zoo.models.config import TransformerConfig
from lm_zoo.models.matmul import project

ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "gelu_tanh": functools.partial(nn.gelu, approximate=True),
    "gelu": functools.partial(nn.gelu, approximate=False),
    "relu": nn.relu,
    "relu2": lambda x: jnp.square(nn.relu(x)),
}


class Dense(nn.Module):
    """A projection; one that writes to the residual stream starts smaller."""

    config: TransformerConfig
    dtype: DTypeLike
    features: int
    residual: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        if self.config.init == "gpt2":
            std = 0.02 / (2 * self.config.layers) ** 0.5 if self.residual else 0.02
        else:
            std = 0.0 if self.residual else (3 * x.shape[-1]) ** -0.5
        kernel = self.param("kernel", nn.initializers.normal(std), (x.shape[-1], self.features))
        y = project(x, kernel, self.dtype)
        if self.config.bias:
            y += self.param("bias", nn.initializers.zeros, (self.features,)).astype(y.dtype)
        return y


class Norm(nn.Module):
    """LayerNorm or RMSNorm."""

    config: TransformerConfig

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        y = x.astype(jnp.float32)
        if self.config.norm == "layer":
            y -= y.mean(-1, keepdims=True)
        y = unit_rms(y, self.config.norm_epsilon)
        if self.config.norm_scale:
            y *= self.param("scale", nn.initializers.ones, x.shape[-1:])
        if self.config.bias and self.config.norm == "layer":
            y += self.param("bias", nn.initializers.zeros, x.shape[-1:])
        return y.astype(x.dtype)


@struct.dataclass
class OutputLayer:
    """The map from features to logits, handed out so that a loss can apply it in chunks."""

    kernel_DV: jax.Array
    vocab_size: int = struct.field(pytree_node=False)
    cap: float | None = struct.field(pytree_node=False)
    dtype: DTypeLike = struct.field(pytree_node=False)

    def __call__(self, x: jax.Array) -> jax.Array:
        """Float32 logits; those of any padding columns can never win."""
        logits = project(x, self.kernel_DV, self.dtype).astype(jnp.float32)
        if self.cap is not None:
            logits = self.cap * jnp.tanh(logits / self.cap)
        if logits.shape[-1] > self.vocab_size:
            logits = jnp.where(jnp.arange(logits.shape[-1]) < self.vocab_size, logits, -1e30)
        return logits

    def padded(self) -> "OutputLayer":
        """The same layer at a width that matrix units like; GPT-2's 50,257 is odd."""
        padding = 0 if jax.default_backend() == "cpu" else -self.kernel_DV.shape[1] % 128
        kernel_DV = jnp.pad(self.kernel_DV, ((0, 0), (0, padding)))
        return OutputLayer(kernel_DV, self.vocab_size, self.cap, self.dtype)


def unit_rms(x: jax.Array, epsilon: float) -> jax.Array:
    y = x.astype(jnp.float32)
    return (y * jax.lax.rsqrt(jnp.square(y).mean(-1, keepdims=True) + epsilon)).astype(x.dtype)


def rotate(x_BTNH: jax.Array, positions_BT: jax.Array, base: float) -> jax.Array:
    """RoPE, pairing each dimension of the first half with its twin in the second."""
    half = x_BTNH.shape[-1] // 2
    angles = positions_BT[:, :, None, None] * base ** (-jnp.arange(half) / half)
    # Without the barrier, a fused loop works the sines out again for every head.
    cos, sin = jax.lax.optimization_barrier((jnp.cos(angles), jnp.sin(angles)))
    first, second = jnp.split(x_BTNH.astype(jnp.float32), 2, axis=-1)
    turned = jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)
    return turned.astype(x_BTNH.dtype)
