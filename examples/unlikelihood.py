"""An objective in one file: unlikelihood training (Welleck et al., 2019), against repetition.

scripts/run train --config=examples/unlikelihood.py --workdir=runs/unlikelihood
scripts/run eval --model=runs/unlikelihood --config=examples/unlikelihood.py --task=loss

Shapes: B batch, T time, W recent tokens, V vocabulary.
"""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

import lm_zoo
from lm_zoo.data.batches import Batch
from lm_zoo.objectives.next_token import NextToken
from lm_zoo.objectives.objective import Terms

WINDOW = 16


@lm_zoo.register("objective", "unlikelihood")
class Unlikelihood(NextToken):
    """Besides predicting the next token, it makes each other recent token less likely.

    It inherits its batches. The step divides each term's sum by its weight, over all devices.
    """

    @property
    def coefficients(self) -> Mapping[str, float]:
        return {"next_token": 1.0, "repeat": 0.5}

    def weights(self, batch: Batch) -> Terms:
        return dict.fromkeys(self.coefficients, batch["weights"].sum())

    def sums(
        self, params: Any, frozen: Any, carry: Any, batch: Batch, key: jax.Array | None
    ) -> tuple[Terms, Any]:
        inputs_BT, targets_BT1 = batch["inputs"], batch["targets"][..., None]
        features_BTD, output_layer = self.features(params, inputs_BT, key)
        logs_BTV = jax.nn.log_softmax(output_layer(features_BTD))

        places_TW = jnp.arange(inputs_BT.shape[1])[:, None] - jnp.arange(WINDOW)
        recent_BTW = inputs_BT[:, places_TW.clip(0)]
        is_wrong_BTW = (places_TW >= 0) & (recent_BTW != targets_BT1)
        chances_BTW = jnp.exp(jnp.take_along_axis(logs_BTV, recent_BTW, axis=-1))
        losses = {
            "next_token": -jnp.take_along_axis(logs_BTV, targets_BT1, axis=-1),
            "repeat": -jnp.log1p(-chances_BTW.clip(max=1 - 1e-6)) * is_wrong_BTW,
        }
        return {name: jnp.sum(x.sum(-1) * batch["weights"]) for name, x in losses.items()}, carry


def get_config() -> lm_zoo.Config:
    return lm_zoo.load_config("gpt2/tiny", {"objective": "unlikelihood"})
