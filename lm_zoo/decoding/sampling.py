"""From logits to the next token. Shapes: B batch, N new tokens, V vocabulary."""

import dataclasses

import jax
import jax.numpy as jnp

from lm_zoo.decoding.search import Found, Request, Rules

BLOCK = 256


@dataclasses.dataclass(frozen=True)
class Sampling:
    """Temperature applies first, then top-k, then top-p. A temperature of 0 is greedy."""

    temperature: float = 1.0
    top_k: int = 0  # 0 keeps all
    top_p: float = 1.0
    width = 1

    def first_notes(self, prompts: int) -> None:
        return None

    def advance(
        self,
        found: Found,
        logits_BV: jax.Array,
        new_BN: jax.Array,
        step: jax.Array,
        request: Request,
        rules: Rules,
    ) -> tuple[Found, jax.Array, None]:
        """A draw's key follows from its prompt's key and its place."""
        keys_B = jax.vmap(jax.random.fold_in)(request.keys_B, request.drawn_B + step)
        chosen_B = self.choose(rules.apply(logits_BV, request, new_BN, step), keys_B)
        ending_B = ~found.done_B & rules.ends(chosen_B)
        counts_B = found.counts_B + ~(found.done_B | ending_B)
        done_B = found.done_B | ending_B | (counts_B >= request.budgets_B)
        tokens_BN = found.tokens_BN.at[:, step].set(chosen_B)
        return Found(tokens_BN, counts_B, found.ended_B | ending_B, done_B), chosen_B, None

    def choose(self, logits_BV: jax.Array, keys_B: jax.Array) -> jax.Array:
        """First a block of the vocabulary, then a token of it: the same odds, from few draws."""
        logits_BV = self.filter(logits_BV) if self.temperature else logits_BV
        padding = ((0, 0), (0, -logits_BV.shape[1] % BLOCK))
        padded_BV = jnp.pad(logits_BV, padding, constant_values=-jnp.inf)
        blocks = padded_BV.reshape(len(logits_BV), -1, BLOCK)
        summarise = jax.nn.logsumexp if self.temperature else jnp.max

        def pick(logits_BK: jax.Array, turn: int) -> jax.Array:
            if not self.temperature:
                return logits_BK.argmax(-1)
            own_B = jax.vmap(jax.random.fold_in, (0, None))(keys_B, turn)
            return jax.vmap(jax.random.categorical)(own_B, logits_BK)

        block_B = pick(summarise(blocks, -1), 0)
        return BLOCK * block_B + pick(blocks[jnp.arange(len(blocks)), block_B], 1)

    def filter(self, logits_BV: jax.Array) -> jax.Array:
        """Scaled logits, with -inf for each token that may not be drawn."""
        logits_BV = (logits_BV - logits_BV.max(-1, keepdims=True)) / self.temperature
        if 0 < self.top_k < logits_BV.shape[-1]:
            least_B1 = jax.lax.top_k(logits_BV, self.top_k)[0][:, -1:]
            logits_BV = jnp.where(logits_BV >= least_B1, logits_BV, -jnp.inf)
        if self.top_p < 1:
            chances_BV = jax.nn.softmax(logits_BV)
            kept_BV = chances_BV >= _nucleus_floor(chances_BV, self.top_p)
            logits_BV = jnp.where(kept_BV, logits_BV, -jnp.inf)
        return logits_BV


def _nucleus_floor(chances_BV: jax.Array, mass: float) -> jax.Array:
    """The largest chance such that those from it up hold `mass`.

    Positive floats order as their bits do, so this finds it bit by bit; a sort is far slower.
    """

    def try_bit(index: jax.Array, bits_B1: jax.Array) -> jax.Array:
        trial_B1 = bits_B1 | (1 << (29 - index))
        held_B1 = jnp.where(bits_BV >= trial_B1, chances_BV, 0).sum(-1, keepdims=True)
        return jnp.where(held_B1 >= mass, trial_B1, bits_B1)

    bits_BV = chances_BV.view(jnp.int32)
    return jax.lax.fori_loop(0, 30, try_bit, jnp.zeros_like(bits_BV[:, :1])).view(jnp.float32)
