"""Softmax attention three ways, and the one function that chooses among them.

Shapes: B batch, T queries, S keys, N heads, K key/value heads, H head size.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Literal

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from lm_zoo.models import hooks
from lm_zoo.models.matmul import matmul

Kernel = Literal["plain", "cudnn", "splash"]
SPLASH_LANES = 128
QUERY_BLOCK = 128


@dataclasses.dataclass(frozen=True)
class Visibility:
    """Which keys a query may see. Query t stands at key `offset + t`."""

    causal: bool = True
    window: int | None = None
    query_segments_BT: jax.Array | None = None
    key_segments_BS: jax.Array | None = None
    offset: int | jax.Array = 0

    def distances(self, queries: int, keys: int) -> jax.Array:
        """[T, S]: how far each key lies behind each query."""
        return self.offset + jnp.arange(queries)[:, None] - jnp.arange(keys)

    def dense(self, queries: int, keys: int) -> jax.Array:
        """[B or 1, 1, T, S]: True where a query may look."""
        distances = self.distances(queries, keys)[None]
        visible = distances >= 0 if self.causal else jnp.ones_like(distances, bool)
        if self.window is not None:
            visible &= jnp.abs(distances) < self.window
        if self.query_segments_BT is not None and self.key_segments_BS is not None:
            visible &= self.query_segments_BT[:, :, None] == self.key_segments_BS[:, None, :]
        return visible[:, None]


def choose_kernel(
    dtype: DTypeLike, length: int, head_size: int, dropout: float
) -> tuple[Kernel, str]:
    """The kernel for attention over `length` tokens, and why."""
    platform = jax.default_backend()
    if platform == "cpu" or hooks.active().counting:
        return "plain", "a CPU has no fused kernel"
    if dropout:
        return "plain", "fused kernels have no usable dropout; model.attention_dropout=0 is faster"
    if platform == "tpu":
        return "splash", "fused"
    generation = cuda_generation()
    largest_head = 256 if generation == 9 else 128
    if generation < 8:
        return "plain", "cuDNN's kernel needs an NVIDIA GPU from Ampere on"
    if jnp.dtype(dtype) == jnp.float32:
        return "plain", "cuDNN's kernel takes no float32; dtype=bfloat16 is faster"
    if head_size % 8 or head_size > largest_head:
        return "plain", f"cuDNN needs a head size that is a multiple of 8, up to {largest_head}"
    if length % 2:
        return "plain", "cuDNN needs an even seq_len"
    return "cudnn", "fused"


def cuda_generation() -> int:
    """8 for Ampere, 9 for Hopper; 0 for a GPU that is not NVIDIA's."""
    major = getattr(jax.devices()[0], "compute_capability", "").partition(".")[0]
    return int(major) if major.isdigit() else 0


def plain_attention(
    q_BTNH: jax.Array,
    k_BSKH: jax.Array,
    v_BSKH: jax.Array,
    visibility: Visibility,
    dtype: DTypeLike,
    *,
    bias_BNTS: jax.Array | float = 0.0,
    drop: Callable[[jax.Array], jax.Array] = lambda weights: weights,
) -> jax.Array:
    """The definition, for any shape; `bias_BNTS` broadcasts, and is added to the scores."""
    (_, queries, heads, head_size), keys = q_BTNH.shape, k_BSKH.shape[1]
    q_BNTH = (q_BTNH * head_size**-0.5).swapaxes(1, 2)
    k_BKSH, v_BKSH = (x.swapaxes(1, 2) for x in (k_BSKH, v_BSKH))
    bias_BNTS = jnp.where(visibility.dense(queries, keys), bias_BNTS, -1e30)

    def grouped(a: jax.Array, b: jax.Array) -> jax.Array:
        """Heads that share their keys and values are rows of one product."""
        found = matmul(a.reshape(*b.shape[:2], -1, a.shape[-1]), b, dtype)
        return found.reshape(len(a), heads, -1, b.shape[-1])

    # No query of a causal block sees past the block's end, so those scores are never computed.
    triangular = visibility.causal and queries == keys and jax.default_backend() == "cpu"
    triangular = triangular and not hooks.active().counting
    block = max(QUERY_BLOCK, -(-queries // 4)) if triangular else queries
    outputs = []
    for start in range(0, queries, block):
        rows, seen = slice(start, start + block), slice(start + block if triangular else keys)
        scores = grouped(q_BNTH[:, :, rows], k_BKSH[:, :, seen].mT).astype(jnp.float32)
        scores += bias_BNTS[:, :, rows, seen]
        # Dividing after the product, not before, saves several passes over the scores.
        weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(-1, keepdims=True)))
        mixed = grouped(drop(weights), v_BKSH[:, :, seen])
        outputs.append((mixed / weights.sum(-1, keepdims=True)).astype(mixed.dtype))
    return jnp.concatenate(outputs, axis=2).swapaxes(1, 2)


def cudnn_attention(
    q_BTNH: jax.Array, k_BSKH: jax.Array, v_BSKH: jax.Array, visibility: Visibility
) -> jax.Array:
    """cuDNN knows causal bands; segments and two-sided bands reach it as a dense mask."""
    window = visibility.window
    dense = visibility.query_segments_BT is not None or (window and not visibility.causal)
    return jax.nn.dot_product_attention(
        q_BTNH,
        k_BSKH,
        v_BSKH,
        mask=visibility.dense(q_BTNH.shape[1], k_BSKH.shape[1]) if dense else None,
        is_causal=visibility.causal,
        local_window_size=(window - 1, 0) if window and not dense else None,
        implementation="cudnn",
    )


def splash_attention(
    q_BTNH: jax.Array,
    k_BSKH: jax.Array,
    v_BSKH: jax.Array,
    visibility: Visibility,
    *,
    interpret: bool = False,
) -> jax.Array:
    """The TPU kernel; `interpret` runs it on any chip, slowly."""
    from jax.experimental.pallas.ops.tpu import splash_attention as splash

    def fill_lanes(x: jax.Array, value: int = 0) -> jax.Array:
        padding = [(0, 0), (0, -x.shape[1] % SPLASH_LANES)] + [(0, 0)] * (x.ndim - 2)
        return jnp.pad(x, padding, constant_values=value)

    (_, queries, heads, head_size), keys = q_BTNH.shape, k_BSKH.shape[1]
    ids = (visibility.query_segments_BT, visibility.key_segments_BS)
    if ids[0] is None and keys % SPLASH_LANES:  # so that the added keys have a segment of their own
        ids = (jnp.ones(q_BTNH.shape[:2], jnp.int32), jnp.ones(k_BSKH.shape[:2], jnp.int32))
    filled = [fill_lanes(segments, -1) for segments in ids if segments is not None]
    q, k, v = (fill_lanes(x).swapaxes(1, 2) for x in (q_BTNH * head_size**-0.5, k_BSKH, v_BSKH))

    shape = (q.shape[2], k.shape[2])
    behind = None if visibility.window is None else visibility.window - 1
    band = splash.LocalMask(shape, (behind, 0 if visibility.causal else behind), 0)
    mask = splash.FullMask(shape) if behind is None and not visibility.causal else band
    block_q, block_kv = (math.gcd(length, 512) for length in shape)
    kernel = splash.make_splash_mha_single_device(
        splash.MultiHeadMask([mask] * heads),
        block_sizes=splash.BlockSizes(
            block_q=block_q,
            block_kv=block_kv,
            block_q_dkv=block_q,
            block_kv_dkv=block_kv,
            use_fused_bwd_kernel=True,
        ),
        interpret=interpret,
    )
    segments = splash.SegmentIds(*filled) if filled else None
    return jax.vmap(kernel)(q, k, v, segments).swapaxes(1, 2)[:, :queries]
