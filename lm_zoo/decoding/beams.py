"""Beam search. Shapes: B prompts, K beams, C candidates, R = B x K, N new tokens, V vocabulary."""

import dataclasses

import jax
import jax.numpy as jnp

from lm_zoo.decoding.search import Found, Request, Rules


@dataclasses.dataclass(frozen=True)
class Beams:
    """Keeps the K likeliest open texts, and the scores of the K best that have ended.

    An ended text scores its log-probability over (length_offset + length) ^ length_penalty, where
    the length counts its end token.
    """

    width: int
    length_penalty: float = 1.0
    length_offset: int = 0
    early_stopping: bool = False

    def first_notes(self, prompts: int) -> tuple[jax.Array, jax.Array]:
        """All beams start alike, so only the first counts."""
        none_BK = jnp.full((prompts, self.width), -jnp.inf, jnp.float32)
        return none_BK.at[:, 0].set(0), none_BK

    def advance(
        self,
        found: Found,
        logits_RV: jax.Array,
        new_RN: jax.Array,
        step: jax.Array,
        request: Request,
        rules: Rules,
    ) -> tuple[Found, jax.Array, jax.Array]:
        (open_BK, ended_BK), width, size = found.notes, self.width, logits_RV.shape[1]
        each_B = jnp.arange(len(open_BK))
        scores_RV = rules.apply(jax.nn.log_softmax(logits_RV), request, new_RN, step)
        totals = (scores_RV + open_BK.reshape(-1, 1)).reshape(len(open_BK), -1)
        # Enough that K stay open, even if every beam's end tokens come first.
        count = min((1 + len(rules.end_ids)) * width, totals.shape[1])
        totals_BC, places_BC = jax.lax.top_k(totals, count)
        parents_BC, tokens_BC = each_B[:, None] * width + places_BC // size, places_BC % size

        ends_BC, last_B = rules.ends(tokens_BC), step + 1 >= request.budgets_B
        divisor = (self.length_offset + step + 1.0) ** self.length_penalty
        closing_BC = (ends_BC | last_B[:, None]) & (jnp.arange(count) < width)
        closed_BC = jnp.where(closing_BC & ~found.done_B[:, None], totals_BC / divisor, -jnp.inf)
        best = (each_B, closed_BC.argmax(1))
        better_B = closed_BC[best] > ended_BK[:, 0]
        text_BN = new_RN[parents_BC[best]].at[:, step].set(tokens_BC[best])
        ended_BK, _ = jax.lax.top_k(jnp.concatenate([ended_BK, closed_BC], axis=1), width)

        open_BK, kept_BK = jax.lax.top_k(jnp.where(ends_BC, -jnp.inf, totals_BC), width)
        hopeless_B = open_BK[:, 0] / divisor <= ended_BK[:, -1]  # judged at its present length
        seated = (each_B[:, None], _seats(parents_BC[each_B[:, None], kept_BK] % width))
        open_BK, kept_BK = open_BK[seated], kept_BK[seated]
        enough_B = self.early_stopping & (ended_BK[:, -1] > -jnp.inf)
        found = Found(
            tokens_BN=jnp.where(better_B[:, None], text_BN, found.tokens_BN),
            counts_B=jnp.where(better_B, step + 1 - ends_BC[best], found.counts_B),
            ended_B=jnp.where(better_B, ends_BC[best], found.ended_B),
            done_B=found.done_B | last_B | hopeless_B | enough_B,
            notes=(open_BK, ended_BK),
        )
        kept = (each_B[:, None], kept_BK)
        return found, tokens_BC[kept].ravel(), parents_BC[kept].ravel()


def _seats(parents_BK: jax.Array) -> jax.Array:
    """Which beam takes each row. A first child has its parent's, whose cache then stays put."""
    is_child_BKK = jnp.arange(parents_BK.shape[1])[:, None] == parents_BK[:, None]
    is_first_BK = (is_child_BKK & (is_child_BKK.cumsum(2) == 1)).any(1)
    is_taken_BK, others_BK = is_child_BKK.any(2), jnp.argsort(is_first_BK, axis=1)
    spare_BK = jnp.take_along_axis(others_BK, ((~is_taken_BK).cumsum(1) - 1).clip(0), axis=1)
    return jnp.where(is_taken_BK, is_child_BKK.argmax(2), spare_BK)
