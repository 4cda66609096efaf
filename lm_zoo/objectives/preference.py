"""Learning from comparisons: a reward model, and DPO. They differ in how an answer is scored.

Shapes: B batch, T time, M slots (a row's answers).
"""

import abc
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lm_zoo.data.batches import Batch
from lm_zoo.objectives.cross_entropy import log_probabilities
from lm_zoo.objectives.objective import Terms
from lm_zoo.objectives.on_views import OnViews, in_slots, layout_of, leads
from lm_zoo.objectives.packed_views import PackedViews
from lm_zoo.objectives.sft import following
from lm_zoo.progress import progress_bar
from lm_zoo.registry import register


class Ranking(OnViews):
    """-log sigmoid(the better's reward - the worse's), averaged over each prompt's pairs."""

    @property
    def coefficients(self) -> Mapping[str, float]:
        return {"ranking": 1.0}

    @abc.abstractmethod
    def scores(self, params: Any, batch: Batch, key: jax.Array | None = None) -> jax.Array:
        """[B, M]: what the model makes of each answer."""

    def rewards(self, scores: Any, references: Any) -> Any:
        return scores

    def weights(self, batch: Batch) -> Terms:
        pairs = (batch["wins"] > 0).sum(dtype=jnp.float32)
        return {"ranking": leads(batch).sum(dtype=jnp.float32), "accuracy": pairs}

    def sums(
        self, params: Any, frozen: Any, carry: Any, batch: Batch, key: jax.Array | None
    ) -> tuple[Terms, Any]:
        rewards_BM = self.rewards(self.scores(params, batch, key), batch["targets"])
        margins_BMM, wins_BMM = rewards_BM[:, :, None] - rewards_BM[:, None], batch["wins"]
        return {
            "ranking": -jnp.sum(wins_BMM * jax.nn.log_sigmoid(margins_BMM)),
            "accuracy": jnp.sum((wins_BMM > 0) * (1 + jnp.sign(margins_BMM)) / 2),
        }, carry

    def score_all(
        self, views: PackedViews, rows: int, scores_of: Callable[[Batch], Any]
    ) -> list[list[float]]:
        """Each prompt's scores, in order, given `scores` compiled for batches of so many rows."""
        found: list[list[float]] = [[] for _ in views.framed.units]
        with progress_bar("Scoring answers", len(views.rows)) as report:
            for number, batch in enumerate(self.valid_batches(views, rows)):
                scores_BM, own = np.asarray(scores_of(batch)), views.rows[number * rows :][:rows]
                for row, scores_M, units_M in zip(own, scores_BM, batch["units"], strict=False):
                    for place, unit in enumerate(row.tolist(), 1):
                        found[unit] = scores_M[units_M == place].tolist()
                report(number * rows + len(own), "rows")
        return found


@register("objective", "reward")
class Reward(Ranking):
    """A head reads the last token of the conversation."""

    def fits_model(self) -> bool:
        return hasattr(self.module, "answer")

    def scores(self, params: Any, batch: Batch, key: jax.Array | None = None) -> jax.Array:
        inputs = (batch["tokens"], layout_of(batch["segments"]), batch["types"], batch["places"])
        return self.apply(params, key, "answer", *inputs)[0][..., 0]


@register("objective", "dpo")
class DPO(Ranking):
    """A score is an answer's log-probability. The reference's came with the batch, as targets."""

    def scores(self, params: Any, batch: Batch, key: jax.Array | None = None) -> jax.Array:
        layout = layout_of(batch["segments"])
        features_BTD, output_layer = self.apply(params, key, "features", batch["tokens"], layout)
        each_BT = log_probabilities(output_layer, features_BTD, *following(batch))
        return jnp.where(in_slots(batch), each_BT[:, None], 0).sum(-1)

    def rewards(self, scores: Any, references: Any) -> Any:
        return self.config.dpo.beta * (scores - references)
