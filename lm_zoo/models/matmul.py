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
    """[..., K] x [K, N]. A CPU multiplies one row in float32, so rounding would only cost time."""
    dtype = activation_dtype(dtype) if x.size == x.shape[-1] else dtype
    return matmul(x.reshape(-1, x.shape[-1]), kernel, dtype).reshape(*x.shape[:-1], -1)


def row_products(a: jax.Array, b: jax.Array) -> jax.Array:
    """[..., K] x [..., K]. As a sum over the last axis, it takes a CPU several times as long."""
    return jnp.matmul(a * b, jnp.ones(a.shape[-1]), precision="highest")


@jax.custom_vjp
def inner_products(a: jax.Array, b: jax.Array) -> jax.Array:
    """[..., M, K] x [..., N, K] in float32. No pass transposes either of them."""
    return _product(a, b, jnp.float32, b_axis=-1)


def _inner_backward(operands: tuple[jax.Array, ...], gradient: jax.Array) -> tuple[jax.Array, ...]:
    a, b = operands
    return _product(gradient, b, jnp.float32), _product(gradient.mT, a, jnp.float32)


inner_products.defvjp(lambda a, b: (inner_products(a, b), (a, b)), _inner_backward)


def _product(a: jax.Array, b: jax.Array, result_dtype: DTypeLike, b_axis: int = -2) -> jax.Array:
    """Contracts the last axis of `a` with `b_axis` of `b`."""
    batch = tuple(range(a.ndim - 2))
    axes = (((a.ndim - 1,), (b.ndim + b_axis,)), (batch, batch))
    if jax.default_backend() != "cpu":
        return jax.lax.dot_general(a, b, axes, preferred_element_type=result_dtype)
    # XLA would fold neighbouring transposes into the product. Its fast bfloat16 kernel cannot
    # read those: the product then runs at under half the speed, or fails to run at all.
    row_major = functools.partial(with_layout_constraint, layouts=Layout(tuple(range(a.ndim))))
    a, b = row_major(a), row_major(b)
    return row_major(jax.lax.dot_general(a, b, axes, preferred_element_type=jnp.float32))


def _forward(
    a: jax.Array, b: jax.Array, dtype: DTypeLike, a_dtype: DTypeLike, b_dtype: DTypeLike
) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    a, b = a.astype(dtype), b.astype(dtype)
    return _product(a, b, dtype), (a, b)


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
    a_gradient = _product(gradient, b, dtype, b_axis=-1)
    if a.size > gradient.size and jax.default_backend() == "cpu":  # transpose the smaller one
        b_gradient = _product(gradient.mT, a, b_dtype).mT
    else:
        b_gradient = _product(a.mT, gradient, b_dtype)
    return a_gradient.astype(a_dtype), b_gradient.astype(b_dtype)


_mixed_matmul = jax.custom_vjp(
    lambda a, b, dtype, a_dtype, b_dtype: _forward(a, b, dtype, a_dtype, b_dtype)[0],
    nondiff_argnums=(2, 3, 4),
)
_mixed_matmul.defvjp(_forward, _backward)
