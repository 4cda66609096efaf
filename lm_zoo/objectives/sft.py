"""Supervised fine-tuning: predict the assistant's turns, and no others."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from lm_zoo.data.batches import Batch
from lm_zoo.objectives.cross_entropy import summed_loss
from lm_zoo.objectives.objective import Terms
from lm_zoo.objectives.on_views import OnViews, layout_of
from lm_zoo.registry import register


@register("objective", "sft")
class SFT(OnViews):
    @property
    def coefficients(self) -> Mapping[str, float]:
        return {"answer": 1.0}

    def weights(self, batch: Batch) -> Terms:
        return {"answer": batch["marks"].sum(dtype=jnp.float32)}

    def sums(
        self, params: Any, frozen: Any, carry: Any, batch: Batch, key: jax.Array | None
    ) -> tuple[Terms, Any]:
        layout = layout_of(batch["segments"])
        features_BTD, output_layer = self.apply(params, key, "features", batch["tokens"], layout)
        targets_BT, counted_BT = following(batch)
        loss = summed_loss(
            output_layer, features_BTD, targets_BT, counted_BT, self.penalties(key), sparse=True
        )
        return {"answer": loss}, carry


def following(batch: Batch) -> tuple[jax.Array, jax.Array]:
    """The token after each one, and 1 where that is an answer's. No view starts with such."""
    targets_BT, marks_BT = (jnp.roll(batch[name], -1, axis=1) for name in ("tokens", "marks"))
    return targets_BT, marks_BT.astype(jnp.float32)
