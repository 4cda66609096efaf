"""The one matrix product: mixed precision, laid out so that each chip takes its fast path."""

import functools

import jax
import jax.numpy as jnp
from jax.experimental.layout import Layout, with_layout_constraint
from jax.typing import DTypeLike


def activation_dtype(dtype: DTypeLike) -> DTypeLike:
    """What lies between products. A CPU multiplies bfloat16 quickly only into float32."""
    return jnp.float32 if jax.default_backend() == "cpu" else dtype


def matmul(a: jax.Array, b: jax.Array, dtype: DTypeLike) -> jax.Array:
    """[..., M, K] x [..., K, N] with equal leading axes; both passes multiply in `dtype`."""
    if jnp.dtype(dtype) == jnp.float32:
        return jnp.matmul(a, b, precision="highest")
    return _mixed_matmul(a, b, dtype, a.dtype, b.dtype)


def project(x: jax.Array, kernel: jax.Array, dtype: DTypeLike) -> jax.Array:
    """[..., K] x [K, N]."""
    return matmul(x.reshape(-1, x.shape[-1]), kernel, dtype).reshape(*x.shape[:-1], -1)


def row_major(x: jax.Array) -> jax.Array:
    """On a CPU, really transposes: folded into a product's left side, that halves its speed."""
    if jax.default_backend() != "cpu":
        return x
    return with_layout_constraint(x, Layout(tuple(range(x.ndim))))


def _forward(
    a: jax.Array, b: jax.Array, dtype: DTypeLike, a_dtype: DTypeLike, b_dtype: DTypeLike
) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    a, b = a.astype(dtype), b.astype(dtype)
    return jnp.matmul(a, b, preferred_element_type=activation_dtype(dtype)), (a, b)


def _backward(
    dtype: DTypeLike,
    a_dtype: DTypeLike,
    b_dtype: DTypeLike,
    operands: tuple[jax.Array, jax.Array],
    gradient: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    """Autodiff would multiply a float32 gradient, and round a weight's gradient to `dtype`."""
    a, b = operands
    gradient = gradient.astype(dtype)
    a_gradient = jnp.matmul(gradient, b.mT, preferred_element_type=activation_dtype(dtype))
    product = functools.partial(jnp.matmul, preferred_element_type=activation_dtype(b_dtype))
    if a.size > gradient.size and jax.default_backend() == "cpu":  # transpose the smaller one
        b_gradient = row_major(product(row_major(gradient.mT), a)).mT
    else:
        b_gradient = product(row_major(a.mT), gradient)
    return a_gradient.astype(a_dtype), b_gradient.astype(b_dtype)


_mixed_matmul = jax.custom_vjp(
    lambda a, b, dtype, a_dtype, b_dtype: _forward(a, b, dtype, a_dtype, b_dtype)[0],
    nondiff_argnums=(2, 3, 4),
)
_mixed_matmul.defvjp(_forward, _backward)
