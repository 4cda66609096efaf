"""The output layer and its loss, a stretch of time at once, so that full logits never exist.

Shapes: B batch, T time, D model width, V vocabulary.
"""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from lm_zoo.models import hooks
from lm_zoo.models.layers import OutputLayer, take_rows
from lm_zoo.objectives.config import CHUNK_TOKENS


class Penalties(NamedTuple):
    label_smoothing: float = 0.0  # the share of the target that is spread over the vocabulary
    z_loss: float = 0.0  # times the squared log of the softmax's divisor


NO_PENALTIES = Penalties()


def token_losses(
    output_layer: OutputLayer,
    features_BTD: jax.Array,
    targets_BT: jax.Array,
    penalties: Penalties = NO_PENALTIES,
) -> jax.Array:
    """Each target's negative log-probability and penalties, [B, T]."""
    arrays = (features_BTD, targets_BT, jnp.ones(targets_BT.shape))
    return _weighted_losses(penalties, False, output_layer.padded(), *arrays)


def summed_loss(
    output_layer: OutputLayer,
    features_BTD: jax.Array,
    targets_BT: jax.Array,
    weights_BT: jax.Array,
    penalties: Penalties = NO_PENALTIES,
    *,
    sparse: bool = False,
) -> jax.Array:
    """The weighted sum of `token_losses`; the weights take no gradient.

    With `sparse`, a token that weighs nothing costs next to nothing.
    """
    arrays = (features_BTD, targets_BT, weights_BT)
    arrays = _counted_first(*arrays)[0] if sparse else arrays
    return _summed_loss(penalties, sparse, output_layer.padded(), *arrays)


def log_probabilities(
    output_layer: OutputLayer, features_BTD: jax.Array, targets_BT: jax.Array, counted_BT: jax.Array
) -> jax.Array:
    """Of each target, or 0 where it is not counted. The backward pass makes the logits again."""
    arrays, order = _counted_first(features_BTD, targets_BT, counted_BT)
    losses = _weighted_losses(NO_PENALTIES, True, output_layer.padded(), *arrays)
    return -jnp.take_along_axis(losses, order.argsort(1), 1).reshape(targets_BT.shape)


def likeliest(output_layer: OutputLayer, features_BTD: jax.Array) -> jax.Array:
    """The token with the highest logit at each place, [B, T]."""
    chunks = jax.lax.map(lambda chunk: output_layer(*chunk).argmax(-1), _split(features_BTD))
    return _join(chunks, features_BTD.shape[1])


def _losses(
    penalties: Penalties, layer: OutputLayer, features_BTD: jax.Array, targets_BT: jax.Array
) -> jax.Array:
    return _softmax_loss(penalties, layer.vocab_size, layer(features_BTD), targets_BT)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _softmax_loss(
    penalties: Penalties, vocab_size: int, logits_BTV: jax.Array, targets_BT: jax.Array
) -> jax.Array:
    return _softmax_loss_forward(penalties, vocab_size, logits_BTV, targets_BT)[0]


def _softmax_loss_forward(
    penalties: Penalties, vocab_size: int, logits_BTV: jax.Array, targets_BT: jax.Array
) -> tuple[jax.Array, Any]:
    log_total_BT = jax.nn.logsumexp(logits_BTV, axis=-1)
    chosen_BT = jnp.take_along_axis(logits_BTV, targets_BT[..., None], axis=-1)[..., 0]
    if spread := penalties.label_smoothing:
        chosen_BT = (1 - spread) * chosen_BT + spread * logits_BTV[..., :vocab_size].mean(-1)
    loss_BT = log_total_BT - chosen_BT
    if penalties.z_loss:
        loss_BT += penalties.z_loss * log_total_BT**2
    return loss_BT, (logits_BTV, log_total_BT, targets_BT)


def _softmax_loss_backward(
    penalties: Penalties, vocab_size: int, saved: Any, gradient_BT: jax.Array
) -> tuple[jax.Array, None]:
    """One pass over the logits, where autodiff stores their exponentials and scatters."""
    logits_BTV, log_total_BT, targets_BT = saved
    wanted_BTV = jnp.arange(logits_BTV.shape[-1]) == targets_BT[..., None]
    found_BTV = jnp.exp(logits_BTV - log_total_BT[..., None])
    if spread := penalties.label_smoothing:  # the layer itself drops its padding's share
        wanted_BTV = (1 - spread) * wanted_BTV + spread / vocab_size
    if penalties.z_loss:
        found_BTV *= 1 + 2 * penalties.z_loss * log_total_BT[..., None]
    return (found_BTV - wanted_BTV) * gradient_BT[..., None], None


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _weighted_losses(
    penalties: Penalties,
    sparse: bool,
    layer: OutputLayer,
    features_BTD: jax.Array,
    targets_BT: jax.Array,
    weights_BT: jax.Array,
) -> jax.Array:
    def score(_: None, chunk: Any) -> tuple[None, jax.Array]:
        features, targets, weights = chunk
        return None, _losses(penalties, layer, features, targets) * weights

    chunks = _split(features_BTD, targets_BT, weights_BT)
    return _join(_scan(score, None, chunks, sparse)[1], targets_BT.shape[1])


def _weighted_losses_backward(
    penalties: Penalties, sparse: bool, saved: Any, gradient_BT: jax.Array
) -> tuple[Any, ...]:
    layer, features_BTD, targets_BT, weights_BT = saved
    scaled = (layer, features_BTD, targets_BT, weights_BT * gradient_BT)
    return *_summed_loss_forward(penalties, sparse, *scaled)[1], None, None


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _summed_loss(penalties: Penalties, sparse: bool, *inputs: Any) -> jax.Array:
    return _weighted_losses(penalties, sparse, *inputs).sum()


def _summed_loss_forward(
    penalties: Penalties,
    sparse: bool,
    layer: OutputLayer,
    features_BTD: jax.Array,
    targets_BT: jax.Array,
    weights_BT: jax.Array,
) -> tuple[jax.Array, Any]:
    """Takes each chunk's gradients while its logits are at hand, so none is computed twice."""

    def add_chunk(layer_gradient: OutputLayer, chunk: Any) -> tuple[OutputLayer, Any]:
        features, targets, weights = chunk
        losses_of = functools.partial(_losses, penalties, targets_BT=targets)
        losses, pull_back = jax.vjp(losses_of, layer, features)
        to_layer, to_features = pull_back(weights.astype(losses.dtype))
        return jax.tree.map(jnp.add, layer_gradient, to_layer), (losses * weights, to_features)

    chunks = _split(features_BTD, targets_BT, weights_BT)
    zero = jax.tree.map(jnp.zeros_like, layer)
    layer_gradient, (losses, feature_gradients) = _scan(add_chunk, zero, chunks, sparse)
    return losses.sum(), (layer_gradient, _join(feature_gradients, targets_BT.shape[1]))


def _summed_loss_backward(
    penalties: Penalties, sparse: bool, gradients: Any, scale: jax.Array
) -> tuple[Any, ...]:
    return *jax.tree.map(lambda x: (scale * x).astype(x.dtype), gradients), None, None


_softmax_loss.defvjp(_softmax_loss_forward, _softmax_loss_backward)
_weighted_losses.defvjp(lambda *x: (_weighted_losses(*x), x[2:]), _weighted_losses_backward)
_summed_loss.defvjp(_summed_loss_forward, _summed_loss_backward)


def _scan(function: Any, carry: Any, chunks: Any, sparse: bool) -> tuple[Any, Any]:
    """`lax.scan`. If `sparse`, it stops after the last chunk with any weight, and gives zeros."""
    if not sparse:
        return jax.lax.scan(function, carry, chunks)

    def step(index: jax.Array, state: Any) -> Any:
        carry, found = function(state[0], jax.tree.map(lambda x: x[index], chunks))
        return carry, jax.tree.map(lambda every, x: every.at[index].set(x), state[1], found)

    shapes = jax.eval_shape(lambda: jax.lax.scan(function, carry, chunks))[1]
    zeros = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), shapes)
    has_weight = (chunks[-1] != 0).any((1, 2))
    stop = jnp.max(has_weight * (1 + jnp.arange(len(has_weight))))
    return jax.lax.fori_loop(0, stop, step, (carry, zeros))


def _counted_first(*arrays: jax.Array) -> tuple[Any, jax.Array]:
    """Each device's rows as one, led by the tokens that the last array weighs; and that order."""
    shards = math.gcd(len(arrays[0]), hooks.active().row_shards)
    joined = [x.reshape(shards, -1, *x.shape[2:]) for x in arrays]
    order = jnp.argsort(joined[-1] == 0, axis=1, stable=True)
    return tuple(jax.vmap(take_rows)(x, order) for x in joined), order


def _split(*arrays: jax.Array) -> tuple[jax.Array, ...]:
    """[B, T, ...] to [chunks, B, T / chunks, ...], padded with zeros. B may be sharded; T not."""
    rows, length = arrays[0].shape[:2]
    tokens_per_device = -(-rows // hooks.active().row_shards) * length
    chunks = min(length, -(-tokens_per_device // CHUNK_TOKENS[jax.default_backend()]))

    def split(x: jax.Array) -> jax.Array:
        x = jnp.pad(x, [(0, 0), (0, -length % chunks)] + [(0, 0)] * (x.ndim - 2))
        return x.reshape(rows, chunks, -1, *x.shape[2:]).swapaxes(0, 1)

    return tuple(map(split, arrays))


def _join(chunks: jax.Array, length: int) -> jax.Array:
    return chunks.swapaxes(0, 1).reshape(chunks.shape[1], -1, *chunks.shape[3:])[:, :length]
