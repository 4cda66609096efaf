"""Fine-tuning on labels: one head on any backbone, and a loss for each kind of task.

Shapes: B batch, T time, M slots (a row's views), C the head's outputs.
"""

import abc
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import optax

from lm_zoo.data.batches import Batch
from lm_zoo.errors import require
from lm_zoo.objectives.cross_entropy import summed_loss
from lm_zoo.objectives.framing import END, START
from lm_zoo.objectives.objective import Terms
from lm_zoo.objectives.on_views import OnViews, in_slots, layout_of, leads
from lm_zoo.registry import register


class Supervised(OnViews):
    """A decoder may keep its own loss beside the task's."""

    by_token = False  # whether the head reads every token, or one for each view

    def __post_init__(self) -> None:
        super().__post_init__()
        model, self.lm_weight = self.config.model, self.config.finetune.lm_weight
        require(
            not self.lm_weight or (model.kind == "gpt" and model.tie_embeddings),
            "finetune.lm_weight needs a decoder with tied embeddings; set it to 0",
        )

    def fits_model(self) -> bool:
        model = self.config.model
        reads_both_ways = model.kind == "bert" or (model.is_frozen and model.task_head == "tag")
        return hasattr(self.module, "answer") and (reads_both_ways or not self.by_token)

    @property
    def coefficients(self) -> Mapping[str, float]:
        return {"task": 1.0, **({"next_token": self.lm_weight} if self.lm_weight else {})}

    @abc.abstractmethod
    def loss(self, logits: jax.Array, batch: Batch, smoothing: float) -> jax.Array:
        """The task's, summed."""

    def weights(self, batch: Batch) -> Terms:
        counted = batch["marks"] > 0 if self.config.model.task_head == "tag" else leads(batch)
        own = {"next_token": _has_next(batch).sum()} if self.lm_weight else {}
        return {"task": counted.sum(dtype=jnp.float32), **own}

    def sums(
        self, params: Any, frozen: Any, carry: Any, batch: Batch, key: jax.Array | None
    ) -> tuple[Terms, Any]:
        return self.logits_and_sums(params, batch, key)[1], carry

    def logits_and_sums(
        self, params: Any, batch: Batch, key: jax.Array | None
    ) -> tuple[jax.Array, Terms]:
        tokens_BT, penalties = batch["tokens"], self.penalties(key)
        places_BM = None if self.by_token else batch["places"]
        layout = layout_of(batch["segments"])
        inputs = (batch.get("letters", tokens_BT), layout, batch["types"], places_BM)
        logits, predictor = self.apply(params, key, "answer", *inputs)
        sums = {"task": self.loss(logits, batch, penalties.label_smoothing)}
        if self.lm_weight:
            features_BTD, output_layer = predictor
            following_BT = jnp.roll(tokens_BT, -1, axis=1)
            sums["next_token"] = summed_loss(
                output_layer, features_BTD, following_BT, _has_next(batch)
            )
        return logits, sums


@register("objective", "classify")
class Classify(Supervised):
    """A class, or with no labels a number. The two orders of a pair add their logits."""

    def loss(self, logits: jax.Array, batch: Batch, smoothing: float) -> jax.Array:
        logits_BMC = jnp.where(_same_unit(batch)[..., None], logits[:, None], 0).sum(2)
        losses_BM = jnp.square(logits_BMC[..., 0] - batch["targets"])
        if self.config.model.labels:
            losses_BM = _cross_entropy(logits_BMC, batch["targets"].astype(int), smoothing)
        return jnp.sum(losses_BM * leads(batch))


@register("objective", "choose")
class Choose(Supervised):
    """A softmax over one score for each choice."""

    def loss(self, logits: jax.Array, batch: Batch, smoothing: float) -> jax.Array:
        totals_BM = jax.nn.logsumexp(logits[:, None, :, 0], -1, where=_same_unit(batch))
        return jnp.sum((totals_BM - logits[..., 0]) * batch["targets"])


@register("objective", "tag")
class Tag(Supervised):
    by_token = True

    def loss(self, logits: jax.Array, batch: Batch, smoothing: float) -> jax.Array:
        return jnp.sum(_cross_entropy(logits, batch["marks"] - 1, smoothing) * (batch["marks"] > 0))


@register("objective", "qa")
class Span(Supervised):
    """A softmax over each view's tokens for the answer's start, and one for its end."""

    by_token = True

    def loss(self, logits: jax.Array, batch: Batch, smoothing: float) -> jax.Array:
        inside_BMT1 = in_slots(batch)[..., None]
        totals_BM2 = jax.nn.logsumexp(jnp.where(inside_BMT1, logits[:, None], -1e30), 2)
        is_right_BT2 = (batch["marks"][..., None] & jnp.array([START, END])) > 0
        return (jnp.sum(totals_BM2 * leads(batch)[..., None]) - jnp.sum(logits * is_right_BT2)) / 2


def _cross_entropy(logits: jax.Array, labels: jax.Array, smoothing: float) -> jax.Array:
    wanted = optax.smooth_labels(jax.nn.one_hot(labels, logits.shape[-1]), smoothing)
    return optax.softmax_cross_entropy(logits, wanted)


def _same_unit(batch: Batch) -> jax.Array:
    return batch["units"][:, :, None] == batch["units"][:, None]


def _has_next(batch: Batch) -> jax.Array:
    segments_BT = batch["segments"]
    return ((jnp.diff(segments_BT, append=0) == 0) & (segments_BT > 0)).astype(jnp.float32)
