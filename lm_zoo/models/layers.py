"""Small layers. Parameters and statistics are float32; products are in `dtype`.

Shapes: B batch, T time, D model width, N heads, H head size, V vocabulary.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import DTypeLike

from lm_zoo.models import hooks
from lm_zoo.models.config import ModelConfig
from lm_zoo.models.matmul import inner_products, project

ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "gelu_tanh": functools.partial(nn.gelu, approximate=True),
    "gelu": lambda x: 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5)),  # JAX's own takes the slower erfc
    "relu": nn.relu,
    "relu2": lambda x: jnp.square(nn.relu(x)),
    "swiglu": nn.silu,  # of a second projection, which gates the first
}


def initializer(
    config: ModelConfig,
    part: Literal["tokens", "positions", "head", "kernel", "residual"],
    inputs: int = 1,
    outputs: int = 1,
) -> nn.initializers.Initializer:
    """A distribution at the scale that `config.init` gives that part."""
    if config.init == "uniform":
        return uniform(config.init_scale)
    fan_in, glorot = inputs**-0.5, (2 / (inputs + outputs)) ** 0.5
    unit_norm, small = config.base_width**-0.5, 0.02 * config.widening**-0.5
    # A tied table is also the output layer, where unit variance would give huge logits.
    free_table = 0.02 if config.tie_embeddings else 1.0
    scales = {
        "gpt2": (0.02, 0.01, 0.02, small, small / (2 * config.layers) ** 0.5),
        "zero": (free_table, 0.01, 0.0, (3 * inputs) ** -0.5, 0.0),
        "normal": (0.02, 0.02, 0.02, small, small),
        "fan_in": (1.0, 1.0, unit_norm, fan_in, fan_in),
        "glorot": (unit_norm, unit_norm, unit_norm, glorot, glorot),
    }
    parts = ("tokens", "positions", "head", "kernel", "residual")
    return nn.initializers.normal(scales[config.init][parts.index(part)])


def uniform(most: float) -> nn.initializers.Initializer:
    def draw(key: jax.Array, shape: Any, dtype: Any = jnp.float32, out_sharding: Any = None) -> Any:
        return jax.random.uniform(key, shape, dtype, -most, most)

    return draw


class Dense(nn.Module):
    """A projection; one that writes to the residual stream may start smaller."""

    config: ModelConfig
    dtype: DTypeLike
    features: int
    residual: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = (x.shape[-1], self.features)
        first = initializer(self.config, "residual" if self.residual else "kernel", *shape)
        y = project(x, self.param("kernel", first, shape), self.dtype)
        if self.config.bias:
            y += self.param("bias", nn.initializers.zeros, (self.features,)).astype(y.dtype)
        return y


class Norm(nn.Module):
    """LayerNorm or RMSNorm."""

    config: ModelConfig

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


class Dropout(nn.Module):
    """Flax's, but each choice is a hash of the key and the element's place.

    That fuses into the neighbouring loops; JAX's generator took an eighth of a CPU step.
    """

    rate: float

    def __call__(self, x: jax.Array) -> jax.Array:
        if not self.rate:
            return x
        first, second = jax.random.key_data(self.make_rng("dropout"))[:2]
        bits = jnp.arange(x.size, dtype=jnp.uint32).reshape(x.shape) + first
        # The finaliser of MurmurHash3, with the key's other half entering midway.
        bits = (bits ^ (bits >> 16)) * jnp.uint32(0x85EBCA6B) + second
        bits = (bits ^ (bits >> 13)) * jnp.uint32(0xC2B2AE35)
        bits = (bits ^ (bits >> 16)) * jnp.uint32(0x85EBCA6B)
        return jnp.where(bits >= jnp.uint32(self.rate * 2**32), x / (1 - self.rate), 0)


@struct.dataclass
class OutputLayer:
    """The map from features to logits, handed out so that a loss can apply it in chunks."""

    kernel_DV: jax.Array
    vocab_size: int = struct.field(pytree_node=False)
    cap: float | None = struct.field(pytree_node=False)
    dtype: DTypeLike = struct.field(pytree_node=False)
    bias_V: jax.Array | None = None
    is_tied: bool = struct.field(pytree_node=False, default=False)

    def __call__(self, x: jax.Array) -> jax.Array:
        """Float32 logits; those of any padding columns can never win."""
        is_step = x.ndim == 2 and len(x) > 1 and jax.default_backend() == "cpu"  # of decoding
        if self.is_tied and is_step:  # reads the table as it lies, where `project` transposes it
            logits = inner_products(x.astype(self.dtype), self.kernel_DV.T.astype(self.dtype))
        else:
            logits = project(x, self.kernel_DV, self.dtype).astype(jnp.float32)
        if self.bias_V is not None:
            logits += self.bias_V
        if self.cap is not None:
            logits = self.cap * jnp.tanh(logits / self.cap)
        if logits.shape[-1] > self.vocab_size:
            logits = jnp.where(jnp.arange(logits.shape[-1]) < self.vocab_size, logits, -1e30)
        return logits

    def padded(self) -> "OutputLayer":
        """The same layer at a width that matrix units like; GPT-2's 50,257 is odd."""
        padding = 0 if jax.default_backend() == "cpu" else -self.kernel_DV.shape[1] % 128
        kernel_DV = hooks.active().vocabulary(jnp.pad(self.kernel_DV, ((0, 0), (0, padding))), 1)
        bias_V = None if self.bias_V is None else jnp.pad(self.bias_V, (0, padding))
        return dataclasses.replace(self, kernel_DV=kernel_DV, bias_V=bias_V)


def take_rows(table: jax.Array, ids: jax.Array) -> jax.Array:
    return table.at[ids].get(mode="promise_in_bounds")


def states_at(x_BTD: jax.Array, places_BM: jax.Array) -> jax.Array:
    return jnp.take_along_axis(x_BTD, places_BM[..., None], axis=1)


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
