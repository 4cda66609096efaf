"""Where arrays live: the one module that knows if the step runs under `jax.pmap` or on a mesh.

Everything else sees global arrays. Rows are dealt out in consecutive runs, one to each shard.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from lm_zoo.config import Config
from lm_zoo.data.batches import in_batches
from lm_zoo.models.names import Place, flatten, on_host, put, unflatten
from lm_zoo.scaling.layouts import MeshShape, mesh_shape
from lm_zoo.training.mesh import ROWS, Mesh, count_slices

AXIS = "devices"


class Placement:
    """Under `pmap`: every device holds the whole state, behind a leading axis of local devices."""

    def __init__(
        self, batch_size: int, micro_batch_size: int | None, devices: Sequence[Any] | None = None
    ) -> None:
        self.devices = sorted(devices or jax.devices(), key=lambda device: device.process_index)
        self.batch_size, self.micro_batch_size = batch_size, micro_batch_size
        self.place: Place = on_host
        self.shards = len(self.devices)
        self.own_shards = [n for n, device in enumerate(self.devices) if _is_local(device)]

    def describe(self) -> str:
        return "each with the whole model"

    def compile(self, function: Callable[..., Any], donate: Sequence[int] = ()) -> Any:
        return jax.pmap(function, AXIS, devices=self.devices, donate_argnums=tuple(donate))

    def create(self, function: Callable[[], Any]) -> Any:
        """First weights, as `replicate` takes them."""
        return function()

    def total(self, tree: Any) -> Any:
        """Inside a compiled function: the sum over devices."""
        return jax.lax.psum(tree, AXIS) if self.shards > 1 else tree  # which would be copied

    def gather(self, tree: Any) -> Any:
        """Inside a compiled function: every device's arrays, joined along their first axis."""
        return jax.lax.all_gather(tree, AXIS, tiled=True) if self.shards > 1 else tree

    def index(self) -> Any:
        """Inside a compiled function: which device this is."""
        return jax.lax.axis_index(AXIS)

    def as_state(self, tree: Any) -> Any:
        """Inside a compiled function: split as the parameters of the same names are."""
        return tree

    def replicate(self, tree: Any) -> Any:
        """Global arrays, as a compiled function takes them."""
        count = len(self.own_shards)
        return self._put(jax.tree.map(lambda x: np.broadcast_to(x, (count, *np.shape(x))), tree))

    def unreplicate(self, tree: Any) -> Any:
        """A copy on the host, which stays valid after the device's buffer is donated."""
        return jax.tree.map(lambda x: np.array(x.addressable_shards[0].data)[0, ...], tree)

    def to_save(self, state: Any) -> Any:
        return self.unreplicate(state)

    def batch_shape(self, rows: int) -> tuple[int, int, int]:
        """Shards, micro-batches, and rows in each."""
        per_shard = -(-rows // self.shards)
        micro_batches = -(-per_shard // (self.micro_batch_size or per_shard))
        return self.shards, micro_batches, -(-per_shard // micro_batches)

    def own_rows(self, rows: int) -> list[int]:
        """Which of a batch's rows this host's devices take."""
        size = math.prod(self.batch_shape(rows)[1:])
        return [n for s in self.own_shards for n in range(s * size, min(rows, (s + 1) * size))]

    def split_rows(self, tree: Any, of: int | None = None) -> Any:
        """Sends a whole batch, or this host's rows `of` so many, padded with rows of zeros."""

        def split(x: np.ndarray) -> Any:
            own, (_, *shape) = self.own_rows(of or len(x)), self.batch_shape(of or len(x))
            padded = np.zeros((len(self.own_shards) * math.prod(shape), *x.shape[1:]), x.dtype)
            padded[: len(own)] = x[: len(own)] if of else x[own]
            return self._put_rows(padded.reshape(-1, *shape, *x.shape[1:]))

        return jax.tree.map(split, tree)

    def join_rows(self, tree: Any) -> Any:
        return jax.tree.map(
            lambda x: self._get_rows(x).reshape(-1, *self._row_shape(x))[: self.batch_size], tree
        )

    def by_rows(self, function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        """Compiles what maps (parameters, rows) to rows. It then takes any number, on the host."""
        compiled = self.compile(
            lambda params, batch: jax.lax.map(functools.partial(function, params), batch)
        )

        def run(params: Any, batch: Any) -> Any:
            count, parts = len(jax.tree.leaves(batch)[0]), in_batches(batch, self.batch_size)
            found = [self.join_rows(compiled(params, self.split_rows(part))) for part in parts]
            return jax.tree.map(lambda *x: np.concatenate(x)[:count], *found)

        return run

    def decoding_mesh(self) -> Mesh | None:
        """Over which a decoder's rows are split."""
        return Mesh(MeshShape(self.shards, 1, 1), self.devices) if self.shards > 1 else None

    def abstract(self, shapes: Any) -> Any:
        """What `replicate` would give, without its memory."""
        count = len(self.own_shards)
        return jax.tree.map(lambda x: jax.ShapeDtypeStruct((count, *x.shape), x.dtype), shapes)

    def abstract_rows(self, row: Any) -> Any:
        """What `split_rows` would give for a full batch."""
        shape = (len(self.own_shards), *self.batch_shape(self.batch_size)[1:])
        return jax.tree.map(lambda x: jax.ShapeDtypeStruct((*shape, *x.shape[1:]), x.dtype), row)

    def _put_rows(self, own: np.ndarray) -> Any:
        return self._put(own)

    def _get_rows(self, x: jax.Array) -> np.ndarray:
        return multihost_utils.process_allgather(np.array(x), tiled=True)

    def _row_shape(self, x: jax.Array) -> tuple[int, ...]:
        return x.shape[3:]

    def _put(self, tree: Any) -> Any:
        mesh = jax.sharding.Mesh(np.array(list(filter(_is_local, self.devices))), (AXIS,))
        return jax.device_put(tree, jax.NamedSharding(mesh, jax.P(AXIS)))


class MeshPlacement(Placement):
    """Under `jit`: arrays are global, and the compiler adds the sums over devices."""

    def __init__(self, batch_size: int, micro_batch_size: int | None, mesh: Mesh) -> None:
        super().__init__(batch_size, micro_batch_size, list(mesh.mesh.devices.flat))
        self.mesh, self.place, self.shards = mesh, mesh.sharding, mesh.row_shards
        groups = mesh.mesh.devices.reshape(self.shards, -1)
        self.own_shards = [n for n, group in enumerate(groups) if any(map(_is_local, group))]
        self.row_sharding = jax.NamedSharding(mesh.mesh, jax.P(None, ROWS))

    def describe(self) -> str:
        return " x ".join(f"{size} {axis}" for axis, size in self.mesh.mesh.shape.items())

    def compile(self, function: Callable[..., Any], donate: Sequence[int] = ()) -> Any:
        return self.mesh.jit(function, donate_argnums=tuple(donate))

    def create(self, function: Callable[[], Any]) -> Any:
        return self.compile(lambda: self.as_state(function()))()

    def total(self, tree: Any) -> Any:
        return tree

    def gather(self, tree: Any) -> Any:
        return tree

    def index(self) -> Any:
        return 0

    def as_state(self, tree: Any) -> Any:
        return self._map_named(jax.lax.with_sharding_constraint, tree)

    def replicate(self, tree: Any) -> Any:
        def on_mesh(x: Any, sharding: Any) -> Any:
            return put(x if _is_global(x) else np.asarray(x), sharding)

        return self._map_named(on_mesh, tree)

    def unreplicate(self, tree: Any) -> Any:
        return jax.tree.map(np.array, tree)

    def to_save(self, state: Any) -> Any:
        return state

    def decoding_mesh(self) -> Mesh | None:
        return self.mesh

    def abstract(self, shapes: Any) -> Any:
        return self._map_named(
            lambda x, s: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=s), shapes
        )

    def abstract_rows(self, row: Any) -> Any:
        shards, micro_batches, rows = self.batch_shape(self.batch_size)
        shape, sharding = (micro_batches, shards * rows), self.row_sharding
        return jax.tree.map(
            lambda x: jax.ShapeDtypeStruct((*shape, *x.shape[1:]), x.dtype, sharding=sharding), row
        )

    def _map_named(self, function: Callable[[Any, Any], Any], tree: Any) -> Any:
        named = {n: function(x, self.place(n, np.shape(x))) for n, x in flatten(tree).items()}
        return unflatten(named, tree, "the state")

    def _put_rows(self, own: np.ndarray) -> Any:
        _, micro_batches, rows, *rest = own.shape

        def shard(index: Any) -> np.ndarray:
            return own[self.own_shards.index((index[1].start or 0) // rows)]

        shape = (micro_batches, self.shards * rows, *rest)
        return jax.make_array_from_callback(shape, self.row_sharding, shard)

    def _get_rows(self, x: jax.Array) -> np.ndarray:
        whole = multihost_utils.process_allgather(x, tiled=True)
        return whole.reshape(len(whole), self.shards, -1, *whole.shape[2:]).swapaxes(0, 1)

    def _row_shape(self, x: jax.Array) -> tuple[int, ...]:
        return x.shape[2:]


def place(config: Config) -> Placement:
    """On every device of the job; a layout that cannot work there is refused."""
    shape = mesh_shape(config, jax.device_count(), slices=count_slices())
    if shape.fsdp == shape.tensor == 1:
        return Placement(config.step_shape[0], config.micro_batch_size)
    return MeshPlacement(config.step_shape[0], config.micro_batch_size, Mesh(shape))


def _is_local(device: Any) -> bool:
    return device.process_index == jax.process_index()


def _is_global(x: Any) -> bool:
    return isinstance(x, jax.Array) and isinstance(x.sharding, jax.NamedSharding)
