"""How a mesh of (data, fsdp, tensor) splits each parameter, and each activation that has a hook.

Shapes: B batch, T time, D model width, N heads, K key/value heads, H head size.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.experimental import mesh_utils

from lm_zoo.models import hooks
from lm_zoo.models.names import flatten, is_stacked, put, unflatten
from lm_zoo.models.roles import tensor_axis
from lm_zoo.scaling.layouts import MeshShape

ROWS = ("data", "fsdp")


def count_slices() -> int:
    """TPU slices, between which the network is slow."""
    is_tpu = jax.default_backend() == "tpu"
    return len({getattr(device, "slice_index", 0) for device in jax.devices()}) if is_tpu else 1


def on_devices(params: Any, mesh: "Mesh | None") -> Any:
    if mesh is None:
        return jax.device_put(params)
    named = {name: put(x, mesh.sharding(name, x.shape)) for name, x in flatten(params).items()}
    return unflatten(named, params, "the model")


class Mesh(hooks.Hooks):
    """Neighbouring chips share a layer, and the data axis is the one that crosses slow links."""

    def __init__(self, shape: MeshShape, devices: Sequence[Any] | None = None) -> None:
        slices, options = count_slices(), {"allow_split_physical_axes": True}
        if slices > 1:
            each = shape._replace(data=shape.data // slices)
            grid = mesh_utils.create_hybrid_device_mesh(each, (slices, 1, 1), devices, **options)
        else:
            by_host = sorted(devices or jax.devices(), key=lambda device: device.process_index)
            grid = mesh_utils.create_device_mesh(shape, by_host, **options)
        self.mesh = jax.sharding.Mesh(grid, shape._fields)
        self.row_shards = shape.data * shape.fsdp

    def jit(self, function: Callable[..., Any], **options: Any) -> Any:
        @functools.wraps(function)
        def with_hooks(*arguments: Any, **keywords: Any) -> Any:
            with hooks.using(self):
                return function(*arguments, **keywords)

        return jax.jit(with_hooks, **options)

    def sharding(self, name: str, shape: tuple[int, ...]) -> jax.sharding.Sharding:
        """Of a parameter, or of optimizer state under its name. A side must divide evenly."""
        spec: list[Any] = [None] * len(shape)
        rank, across = len(shape) - is_stacked(name), tensor_axis(name)
        sides = {"tensor": across, "fsdp": -3 - across} if rank > 1 else {"fsdp": -1}
        for axis, side in sides.items() if rank else ():
            spec[side] = self._if_even(shape[side], axis)
        return jax.NamedSharding(self.mesh, jax.P(*spec))

    def residual(self, x_BTD: jax.Array) -> jax.Array:
        rows, _, width = x_BTD.shape
        return self._constrain(
            x_BTD, self._if_even(rows, *ROWS), None, self._if_even(width, "tensor")
        )

    def vocabulary(self, table: jax.Array, axis: int) -> jax.Array:
        """Gathered once, or the compiler would move activations in every chunk of the loss."""
        return self._constrain(table, *("tensor" if n == axis else None for n in range(2)))

    def attention(self, kernel: Callable[..., jax.Array], *arguments: Any) -> jax.Array:
        """Each device runs the kernel on its own rows and heads."""
        q_BTNH, k_BSKH, v_BSKH, visibility = arguments
        rows = self._if_even(len(q_BTNH), *ROWS)
        queries = jax.P(rows, None, "tensor")
        keys = jax.P(rows, None, self._if_even(k_BSKH.shape[2], "tensor"))  # or one for all heads
        segments = {
            name: getattr(visibility, name) for name in ("query_segments_BT", "key_segments_BS")
        }
        return jax.shard_map(
            lambda q, k, v, ids: kernel(q, k, v, dataclasses.replace(visibility, **ids)),
            mesh=self.mesh,
            in_specs=(queries, keys, keys, jax.P(rows)),
            out_specs=queries,
            check_vma=False,
        )(q_BTNH, k_BSKH, v_BSKH, segments)

    def whole(self, tree: Any) -> Any:
        return self._constrain(tree)

    def _size(self, *axes: str) -> int:
        return math.prod(self.mesh.shape[axis] for axis in axes)

    def _if_even(self, length: int, *axes: str) -> tuple[str, ...] | None:
        return axes if length % self._size(*axes) == 0 else None

    def _constrain(self, tree: Any, *spec: Any) -> Any:
        return jax.lax.with_sharding_constraint(tree, jax.NamedSharding(self.mesh, jax.P(*spec)))
