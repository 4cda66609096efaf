"""What objectives on whole examples share. Their `tokens` are `PackedViews`."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lm_zoo.data.batches import Batch, shuffle, stack
from lm_zoo.models.attention import Layout
from lm_zoo.objectives.framing import Framed, View
from lm_zoo.objectives.objective import Objective
from lm_zoo.objectives.packed_views import PackedViews


class OnViews(Objective):
    def rows_per_epoch(self, tokens: Any) -> int:
        return len(tokens.rows)

    def train_batch(self, tokens: Any, rows: Sequence[int], seq_len: int) -> Batch:
        return self.batch_of(tokens, shuffle(rows, len(tokens.rows), self.config.seed))

    def valid_batches(self, tokens: Any, rows: int) -> Iterator[Batch]:
        every = range(len(tokens.rows))
        return (self.batch_of(tokens, every[start : start + rows], rows) for start in every[::rows])

    def batch_of(self, tokens: Any, rows: Sequence[int], size: int = 0) -> Batch:
        return stack([tokens.row(index, self.config.model.kind == "bert") for index in rows], size)

    def sample_row(self, tokens: Any, seq_len: int) -> Batch:
        model, view = self.config.model, View(np.zeros(seq_len, np.int32), 0, beats=())
        if model.kind == "elmo":
            view = view._replace(letters=np.zeros((seq_len, model.word_bytes), np.uint8))
        return self.batch_of(PackedViews([], Framed([[view]]), seq_len, 1), [0])


def layout_of(segments_BT: jax.Array) -> Layout:
    """A row may be longer than the model's context, and so may its padding."""
    return Layout(Layout.of(segments_BT).positions_BT * (segments_BT > 0), segments_BT)


def leads(batch: Batch) -> jax.Array:
    """[B, M]: the first slot of each unit."""
    return jnp.diff(batch["units"], prepend=0) > 0


def in_slots(batch: Batch) -> jax.Array:
    """[B, M, T]: the tokens of each slot's view."""
    return batch["segments"][:, None] == jnp.arange(batch["units"].shape[1])[:, None] + 1
