"""The update for tables of which a step reads only a few rows. Its cost ignores the vocabulary."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import optax

from lm_zoo.models.layers import take_rows

Tables = dict[str, jax.Array]


@dataclasses.dataclass(frozen=True)
class RowAdagrad:
    """AdaGrad with one accumulator for each row.

    Plain SGD diverges once a batch holds a common word many times; here that word's steps shrink.
    """

    schedule: optax.Schedule
    first_square: float  # what each accumulator starts at

    def init(self, tables: Tables) -> Any:
        return {
            name: jnp.full(len(table), float(self.first_square)) for name, table in tables.items()
        }

    def apply(
        self, tables: Tables, squares: Any, ids: Tables, gradient: Tables, step: Any, weight: Any
    ) -> tuple[Tables, Any, jax.Array]:
        """Also gives the gradient's norm. It has a row for each of `ids`, which may repeat.

        The loss counts `weight` times: papers' rates are for a sum over the batch, not a mean.
        """
        tables, squares, total = dict(tables), dict(squares), jnp.zeros(())
        for name, table in tables.items():
            # All at once: a table that is read between two updates would be copied whole.
            parts = [part for part in ids if part.partition("/")[0] == name]
            rows_N = jnp.concatenate([ids[part].ravel() for part in parts])
            to_rows_ND = jnp.concatenate([gradient[x].reshape(-1, table.shape[1]) for x in parts])
            sizes_N = jnp.square(to_rows_ND).sum(-1)
            squares[name] = _add(squares[name], rows_N, sizes_N * weight**2 / to_rows_ND.shape[1])
            rates_N = self.schedule(step) * jax.lax.rsqrt(take_rows(squares[name], rows_N))
            tables[name] = _add(table, rows_N, -weight * rates_N[:, None] * to_rows_ND)
            total += sizes_N.sum()
        return tables, squares, jnp.sqrt(total)


def _add(table: jax.Array, ids: jax.Array, rows: jax.Array) -> jax.Array:
    return table.at[ids].add(rows, mode="promise_in_bounds")
