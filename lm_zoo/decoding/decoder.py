"""The one decoder: a compiled loop over any model's cache, for a batch of unequal prompts.

Shapes: B batch, P padded prompt, N new tokens, V vocabulary. Prompts are padded on the left, in
a segment of their own, so a row's text does not depend on its neighbours.
"""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from lm_zoo.data.batches import bucket
from lm_zoo.decoding.sampling import Sampling
from lm_zoo.models.attention import Layout


@struct.dataclass
class _Progress:
    cache: Any
    logits_BV: jax.Array
    positions_B: jax.Array  # of the token about to be chosen
    tokens_BN: jax.Array
    counts_B: jax.Array
    budgets_B: jax.Array  # a row is done when its count reaches this
    ended_B: jax.Array
    step: jax.Array


@dataclasses.dataclass(eq=False)
class Decoder:
    module: nn.Module
    context: int
    vocab_size: int  # the tokenizer's; a model may have more rows, which are never chosen
    end_id: int

    def __post_init__(self) -> None:
        self._read_prompts = jax.jit(self._prefill, static_argnames="new_tokens")
        self._extend = jax.jit(self._loop, static_argnames="sampling", donate_argnames="progress")

    def continuations(
        self,
        params: Any,
        prompts: Sequence[Sequence[int]],
        keys_B: np.ndarray,
        max_tokens: int,
        sampling: Sampling,
        report_every: int | None = None,
    ) -> Iterator[list[list[int]]]:
        """Each prompt's new tokens so far, without the end token; the last yield is complete.

        A row that fills the context carries on from the later half of it.
        """
        outputs: list[list[int]] = [[] for _ in prompts]
        windows = {row: list(prompt) for row, prompt in enumerate(prompts)}
        while windows:
            rows, before = list(windows), [list(output) for output in outputs]
            spare = [rows[0]] * (bucket(len(rows), 1) - len(rows))
            room = {row: self.context + 1 - len(windows[row]) for row in rows}
            budgets = [min(max_tokens - len(before[row]), room[row]) for row in rows]
            progress = self._start(params, [windows[row] for row in rows + spare], budgets)
            drawn_B = np.array([len(before[row]) for row in rows + spare])
            while True:
                steps = report_every or max_tokens
                progress = self._extend(
                    params, progress, keys_B[rows + spare], drawn_B, steps, sampling=sampling
                )
                tokens, counts, limits, ended = jax.device_get(
                    (progress.tokens_BN, progress.counts_B, progress.budgets_B, progress.ended_B)
                )
                for index, row in enumerate(rows):
                    outputs[row] = before[row] + tokens[index, : counts[index]].tolist()
                finished, ended = (counts == limits).all(), ended.tolist()
                del tokens, counts, limits  # views of buffers that the next call takes over
                yield outputs
                if finished:
                    break
            windows = {
                row: [*prompts[row], *outputs[row]][-max(1, self.context // 2) :]
                for index, row in enumerate(rows)
                if not ended[index] and len(outputs[row]) < max_tokens
            }

    def _start(self, params: Any, prompts: list[list[int]], budgets: list[int]) -> _Progress:
        lengths_B = np.array([len(prompt) for prompt in prompts])
        tokens_BP = np.zeros((len(prompts), bucket(lengths_B.max(), 16)), np.int32)
        for row, prompt in enumerate(prompts):
            tokens_BP[row, -len(prompt) :] = prompt
        budgets_B = np.pad(budgets, (0, len(prompts) - len(budgets)))
        new_tokens = bucket(max(budgets), 64)
        return self._read_prompts(params, tokens_BP, lengths_B, budgets_B, new_tokens=new_tokens)

    def _prefill(
        self,
        params: Any,
        tokens_BP: jax.Array,
        lengths_B: jax.Array,
        budgets_B: jax.Array,
        new_tokens: int,
    ) -> _Progress:
        rows, padded = tokens_BP.shape
        positions_BP = jnp.arange(padded) - (padded - lengths_B)[:, None]
        segments_BP = (positions_BP >= 0).astype(jnp.int32)
        layout = Layout(jnp.maximum(positions_BP, 0), segments_BP, padded + new_tokens)
        logits_BV, cache = self._next_logits({"params": params}, tokens_BP, layout)
        zeros = functools.partial(jnp.zeros, dtype=jnp.int32)
        return _Progress(
            cache=cache,
            logits_BV=logits_BV,
            positions_B=lengths_B,
            tokens_BN=zeros((rows, new_tokens)),
            counts_B=zeros(rows),
            budgets_B=budgets_B,
            ended_B=jnp.zeros(rows, bool),
            step=zeros(()),
        )

    def _loop(
        self,
        params: Any,
        progress: _Progress,
        keys_B: jax.Array,
        drawn_B: jax.Array,
        steps: jax.Array,
        sampling: Sampling,
    ) -> _Progress:
        """Up to `steps` more tokens. A draw's key follows from its row's key and its place."""
        stop = progress.step + steps

        def unfinished(p: _Progress) -> jax.Array:
            return (p.step < stop) & (p.counts_B < p.budgets_B).any()

        def advance(p: _Progress) -> _Progress:
            keys = jax.vmap(jax.random.fold_in)(keys_B, drawn_B + p.step)
            chosen_B = sampling.choose(p.logits_BV, keys)
            live_B = p.counts_B < p.budgets_B
            ending_B = live_B & (chosen_B == self.end_id)
            positions_B1 = jnp.minimum(p.positions_B, self.context - 1)[:, None]
            layout = Layout(positions_B1, jnp.ones_like(positions_B1))
            variables = {"params": params, "cache": p.cache}
            logits_BV, cache = self._next_logits(variables, chosen_B[:, None], layout)
            return _Progress(
                cache=cache,
                logits_BV=logits_BV,
                positions_B=p.positions_B + 1,
                tokens_BN=p.tokens_BN.at[:, p.step].set(chosen_B),
                counts_B=p.counts_B + (live_B & ~ending_B),
                budgets_B=jnp.where(ending_B, p.counts_B, p.budgets_B),
                ended_B=p.ended_B | ending_B,
                step=p.step + 1,
            )

        return jax.lax.while_loop(unfinished, advance, progress)

    def _next_logits(self, variables: Any, tokens_BT: jax.Array, layout: Layout) -> Any:
        (features_BTD, output_layer), changed = self.module.apply(
            variables, tokens_BT, layout, method="features", mutable=["cache"]
        )
        return output_layer(features_BTD[:, -1])[:, : self.vocab_size], changed["cache"]
