"""The output layer and its loss, a stretch of time at once, so that full logits never exist.

Shapes: B batch, T time, D model width, V vocabulary.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from lm_zoo.models.layers import OutputLayer

# Each chunk also adds into the whole output matrix's gradient, so small chunks waste time.
CHUNK_TOKENS = {"cpu": 1024, "gpu": 8192, "tpu": 8192}


def token_losses(
    output_layer: OutputLayer, features_BTD: jax.Array, targets_BT: jax.Array
) -> jax.Array:
    """Each target's negative log-probability, [B, T]."""
    layer = output_layer.padded()
    losses = jax.lax.map(lambda chunk: _losses(layer, *chunk), _split(features_BTD, targets_BT))
    return _join(losses, targets_BT.shape[1])


def summed_loss(
    output_layer: OutputLayer, features_BTD: jax.Array, targets_BT: jax.Array, weights_BT: jax.Array
) -> jax.Array:
    """The weighted sum of `token_losses`; the weights take no gradient."""
    return _summed_loss(output_layer.padded(), features_BTD, targets_BT, weights_BT)


def _losses(layer: OutputLayer, features_BTD: jax.Array, targets_BT: jax.Array) -> jax.Array:
    return _softmax_loss(layer(features_BTD), targets_BT)


@jax.custom_vjp
def _softmax_loss(logits_BTV: jax.Array, targets_BT: jax.Array) -> jax.Array:
    return _softmax_loss_forward(logits_BTV, targets_BT)[0]


def _softmax_loss_forward(logits_BTV: jax.Array, targets_BT: jax.Array) -> tuple[jax.Array, Any]:
    log_total_BT = jax.nn.logsumexp(logits_BTV, axis=-1)
    chosen_BT = jnp.take_along_axis(logits_BTV, targets_BT[..., None], axis=-1)[..., 0]
    return log_total_BT - chosen_BT, (logits_BTV, log_total_BT, targets_BT)


def _softmax_loss_backward(saved: Any, gradient_BT: jax.Array) -> tuple[jax.Array, None]:
    """One pass over the logits, where autodiff stores their exponentials and scatters."""
    logits_BTV, log_total_BT, targets_BT = saved
    is_target_BTV = jnp.arange(logits_BTV.shape[-1]) == targets_BT[..., None]
    error_BTV = jnp.exp(logits_BTV - log_total_BT[..., None]) - is_target_BTV
    return error_BTV * gradient_BT[..., None], None


@jax.custom_vjp
def _summed_loss(
    layer: OutputLayer, features_BTD: jax.Array, targets_BT: jax.Array, weights_BT: jax.Array
) -> jax.Array:
    return jnp.sum(token_losses(layer, features_BTD, targets_BT) * weights_BT)


def _summed_loss_forward(
    layer: OutputLayer, features_BTD: jax.Array, targets_BT: jax.Array, weights_BT: jax.Array
) -> tuple[jax.Array, Any]:
    """Takes each chunk's gradients while its logits are at hand, so none is computed twice."""

    def add_chunk(layer_gradient: OutputLayer, chunk: Any) -> tuple[OutputLayer, Any]:
        features, targets, weights = chunk
        losses, pull_back = jax.vjp(functools.partial(_losses, targets_BT=targets), layer, features)
        to_layer, to_features = pull_back(weights.astype(losses.dtype))
        return jax.tree.map(jnp.add, layer_gradient, to_layer), (losses * weights, to_features)

    chunks = _split(features_BTD, targets_BT, weights_BT)
    zero = jax.tree.map(jnp.zeros_like, layer)
    layer_gradient, (losses, feature_gradients) = jax.lax.scan(add_chunk, zero, chunks)
    return losses.sum(), (layer_gradient, _join(feature_gradients, targets_BT.shape[1]))


def _summed_loss_backward(gradients: Any, scale: jax.Array) -> tuple[Any, ...]:
    return *jax.tree.map(lambda x: (scale * x).astype(x.dtype), gradients), None, None


_softmax_loss.defvjp(_softmax_loss_forward, _softmax_loss_backward)
_summed_loss.defvjp(_summed_loss_forward, _summed_loss_backward)


def _split(*arrays: jax.Array) -> tuple[jax.Array, ...]:
    """[B, T, ...] to [chunks, B, T / chunks, ...], padded with zeros. B may be sharded; T not."""
    rows, length = arrays[0].shape[:2]
    chunks = min(length, -(-rows * length // CHUNK_TOKENS[jax.default_backend()]))

    def split(x: jax.Array) -> jax.Array:
        x = jnp.pad(x, [(0, 0), (0, -length % chunks)] + [(0, 0)] * (x.ndim - 2))
        return x.reshape(rows, chunks, -1, *x.shape[2:]).swapaxes(0, 1)

    return tuple(map(split, arrays))


def _join(chunks: jax.Array, length: int) -> jax.Array:
    return chunks.swapaxes(0, 1).reshape(chunks.shape[1], -1, *chunks.shape[3:])[:, :length]
