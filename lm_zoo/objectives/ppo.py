"""PPO's clipped losses on answers that the model drew, with InstructGPT's pre-training mix.

A row is a prompt, padded on the left, and then an answer. Its `tokens` are `Rollouts`.
Shapes: B batch, T time, N an answer's tokens, D model width.
"""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lm_zoo.data.batches import Batch
from lm_zoo.objectives.config import PPOConfig
from lm_zoo.objectives.cross_entropy import log_probabilities, summed_loss
from lm_zoo.objectives.objective import Objective, Terms
from lm_zoo.objectives.on_views import layout_of
from lm_zoo.registry import register


@register("objective", "ppo")
class PPO(Objective):
    @property
    def coefficients(self) -> Mapping[str, float]:
        ppo = self.config.ppo
        mix = {"pretraining": ppo.pretraining_weight} if ppo.pretraining else {}
        return {"policy": 1.0, "value": ppo.value_weight, **mix}

    def rows_per_epoch(self, tokens: Any) -> int:
        return len(tokens.prompts) * self.config.ppo.passes

    def train_batch(self, tokens: Any, rows: Sequence[int], seq_len: int) -> Batch:
        return tokens.train_batch(rows)

    def valid_batches(self, tokens: Any, rows: int) -> Iterator[Batch]:
        return tokens.valid_batches(rows)

    def sample_row(self, tokens: Any, seq_len: int) -> Batch:
        ppo, by_token = (
            self.config.ppo,
            ("counted", "drawn", "kl", "values", "advantages", "returns"),
        )
        text = {"text": np.zeros((1, ppo.pretraining_tokens + 1), np.int32)}
        return {
            **dict.fromkeys(("tokens", "segments"), np.zeros((1, seq_len), np.int32)),
            **dict.fromkeys(by_token, np.zeros((1, ppo.max_tokens), np.float32)),
            **(text if ppo.pretraining else {}),
            "reward": np.zeros(1, np.float32),
        }

    def read(self, params: Any, batch: Batch) -> tuple[jax.Array, jax.Array]:
        """Each answer token's log-probability, and the value before it. Both are [B, N]."""
        tokens_BT, counted_BN = batch["tokens"], batch["counted"]
        layout, size = layout_of(batch["segments"][:, :-1]), counted_BN.shape[1]
        features_BTD, output_layer = self.apply(params, None, "features", tokens_BT[:, :-1], layout)
        features_BND, head = features_BTD[:, -size:], params["value_head"]
        # The decoder never draws a row of the table that is beyond the tokenizer.
        output_layer = dataclasses.replace(output_layer, vocab_size=self.tokenizer.vocab_size)
        chances_BN = log_probabilities(output_layer, features_BND, tokens_BT[:, -size:], counted_BN)
        return chances_BN, ((features_BND * head[:-1]).sum(-1) + head[-1]) * counted_BN

    def weights(self, batch: Batch) -> Terms:
        tokens, answers = batch["counted"].sum(), batch["counted"][:, 0].sum()
        found = dict.fromkeys(("policy", "value", "clipped", "entropy"), tokens)
        found |= dict.fromkeys(("reward", "kl", "length"), answers)
        if "text" in batch:
            found["pretraining"] = answers * (batch["text"].shape[1] - 1)
        return found

    def sums(
        self, params: Any, frozen: Any, carry: Any, batch: Batch, key: jax.Array | None
    ) -> tuple[Terms, Any]:
        found = clipped_losses(*self.read(params, batch), batch, self.config.ppo)
        found |= {"reward": batch["reward"].sum(), "kl": batch["kl"].sum()}
        found |= {"entropy": -batch["drawn"].sum(), "length": batch["counted"].sum()}
        if "text" in batch:
            inputs_BT, targets_BT = batch["text"][:, :-1], batch["text"][:, 1:]
            features_BTD, output_layer = self.apply(params, None, "features", inputs_BT)
            weights_BT = jnp.broadcast_to(batch["counted"][:, :1], targets_BT.shape)
            found["pretraining"] = summed_loss(output_layer, features_BTD, targets_BT, weights_BT)
        return found, carry


def clipped_losses(
    chances_BN: jax.Array, values_BN: jax.Array, batch: Batch, config: PPOConfig
) -> Terms:
    """Summed. Neither loss gains from moving further than its clip from what was drawn."""
    ratios_BN, advantages_BN = jnp.exp(chances_BN - batch["drawn"]), batch["advantages"]
    free_BN = ratios_BN * advantages_BN
    held_BN = ratios_BN.clip(1 - config.clip, 1 + config.clip) * advantages_BN
    near_BN = values_BN.clip(*(batch["values"] + x * config.value_clip for x in (-1, 1)))
    errors = (jnp.square(x - batch["returns"]) for x in (values_BN, near_BN))
    each = {
        "policy": -jnp.minimum(free_BN, held_BN),
        "value": jnp.maximum(*errors) / 2,
        "clipped": held_BN < free_BN,
    }
    return {name: jnp.sum(x_BN * batch["counted"]) for name, x_BN in each.items()}


def estimate_advantages(batch: Batch, config: PPOConfig) -> Batch:
    """GAE over a rollout. Each token pays for its KL, and the last also earns the reward.

    Rewards are centred, since a reward model's level means nothing; advantages are whitened.
    """
    counted_BN, values_BN = batch["counted"], batch["values"]
    is_last_BN = counted_BN - np.pad(counted_BN[:, 1:], ((0, 0), (0, 1)))
    centred_B = batch["reward"] - batch["reward"].mean()
    rewards_BN = is_last_BN * centred_B[:, None] - config.kl_weight * batch["kl"]
    advantages_BN = gae(rewards_BN, values_BN, config.discount, config.gae_lambda)
    own = advantages_BN[counted_BN > 0]
    whitened_BN = (advantages_BN - own.mean()) / np.sqrt(own.var() + 1e-8) * counted_BN
    return {"advantages": whitened_BN, "returns": advantages_BN + values_BN}


def gae(rewards_BN: np.ndarray, values_BN: np.ndarray, discount: float, decay: float) -> np.ndarray:
    """Both are 0 after an answer's end."""
    following_BN = np.pad(values_BN[:, 1:], ((0, 0), (0, 1)))
    advantages_BN = rewards_BN + discount * following_BN - values_BN
    for place in reversed(range(advantages_BN.shape[1] - 1)):
        advantages_BN[:, place] += discount * decay * advantages_BN[:, place + 1]
    return advantages_BN
