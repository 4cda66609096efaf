"""The one decoder: a compiled loop over any model's cache, for a batch of unequal prompts.

Shapes: B prompts, R rows (each prompt's beams, side by side), P padded prompt, N new tokens.
"""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from lm_zoo.data.batches import bucket
from lm_zoo.decoding.kept import KeptCache
from lm_zoo.decoding.reading import Reader, Reading
from lm_zoo.decoding.search import Found, Request, Rules, Search
from lm_zoo.models import hooks


@struct.dataclass
class _Progress:
    reading: Reading
    new_RN: jax.Array  # each row's tokens so far, then -1
    found: Found
    step: jax.Array


class Decoder:
    def __init__(self, reader: Reader, jit: Callable[..., Any] = jax.jit) -> None:
        self.reader = reader
        self._start = jit(self._prefill, static_argnames=("room", "search"))
        self._extend = jit(
            self._loop, static_argnames=("search", "rules"), donate_argnames="progress"
        )

    def finished(
        self,
        params: Any,
        prompts: Sequence[Sequence[int]],
        keys_B: np.ndarray,
        limits: Sequence[int],
        search: Search,
        rules: Rules,
        batch_size: int,
        *,
        with_ends: bool = False,
    ) -> Iterator[tuple[int, list[int]]]:
        """Each prompt's number and new tokens. Prompts of like length share a batch."""
        by_length = sorted(range(len(prompts)), key=lambda row: len(prompts[row]))
        for start in range(0, len(prompts), batch_size):
            rows = by_length[start : start + batch_size]
            request = ([prompts[row] for row in rows], keys_B[rows], [limits[row] for row in rows])
            *_, new = self.continuations(params, *request, search, rules, with_ends=with_ends)
            yield from zip(rows, new, strict=True)

    def continuations(
        self,
        params: Any,
        prompts: Sequence[Sequence[int]],
        keys_B: np.ndarray,
        limits: Sequence[int],
        search: Search,
        rules: Rules,
        report_every: int | None = None,
        *,
        with_ends: bool = False,
        kept: KeptCache | None = None,
    ) -> Iterator[list[list[int]]]:
        """Each prompt's new tokens so far; the last yield is complete. `kept` is for one prompt.

        A decoder-only row that fills the context carries on from the later half of it.
        """
        context, has_encoder = self.reader.context, self.reader.has_encoder
        outputs: list[list[int]] = [[] for _ in prompts]
        windows = {row: list(prompt) for row, prompt in enumerate(prompts)}
        while windows:
            rows, before = list(windows), [list(output) for output in outputs]
            padded = rows + [rows[0]] * (bucket(len(rows), 1) - len(rows))
            earlier = [
                [self.reader.start_id] if has_encoder else [*prompts[r], *before[r]] for r in padded
            ]
            room = {row: context + 1 - (1 if has_encoder else len(windows[row])) for row in rows}
            budgets = [min(limits[row] - len(before[row]), room[row]) for row in rows]
            request = Request(
                earlier_BH=_pad_left(
                    earlier if rules.no_repeat_ngram else [[]] * len(padded),
                    -1,
                    rules.no_repeat_ngram,
                ),
                drawn_B=jnp.array([len(before[row]) for row in padded]),
                budgets_B=jnp.array(budgets + [0] * (len(padded) - len(rows))),
                limits_B=jnp.array([limits[row] for row in padded]),
                keys_B=jnp.asarray(keys_B[padded]),
            )
            tokens_BP = _pad_left([windows[row] for row in padded], 0)
            lengths_B = np.array([len(windows[row]) for row in padded])
            wanted = (request.budgets_B, bucket(max(budgets), 64), search)
            if kept:
                progress = self._first_progress(kept.read(params, windows[0], budgets[0]), *wanted)
            else:
                progress = self._start(params, tokens_BP, lengths_B, *wanted)
            finished = False
            while not finished:
                steps = report_every or context
                if kept:  # its buffers are about to be donated
                    kept.forget()
                progress = self._extend(params, progress, request, steps, search, rules)
                found = jax.tree.map(np.array, progress.found)  # copies: the buffers are donated
                if kept:
                    kept.keep(
                        progress.reading,
                        [*windows[0], *found.tokens_BN[0, : int(progress.step)].tolist()],
                    )
                for index, row in enumerate(rows):
                    new = found.tokens_BN[
                        index, : found.counts_B[index] + with_ends * found.ended_B[index]
                    ]
                    outputs[row] = before[row] + new.tolist()
                finished = found.done_B.all()
                yield outputs
            windows = {
                row: [*prompts[row], *outputs[row]][-max(1, context // 2) :]
                for index, row in enumerate(rows)
                if not (has_encoder or found.ended_B[index])
                and len(before[row]) < len(outputs[row]) < limits[row]
            }

    def _prefill(
        self,
        params: Any,
        tokens_BP: jax.Array,
        lengths_B: jax.Array,
        budgets_B: jax.Array,
        room: int,
        search: Search,
    ) -> _Progress:
        reading = self.reader.begin(params, tokens_BP, lengths_B, room)
        return self._first_progress(reading, budgets_B, room, search)

    def _first_progress(
        self, reading: Reading, budgets_B: jax.Array, room: int, search: Search
    ) -> _Progress:
        prompts = len(budgets_B)
        if search.width > 1:
            reading = reading.take(jnp.arange(prompts).repeat(search.width))
        found = Found(
            tokens_BN=jnp.zeros((prompts, room), jnp.int32),
            counts_B=jnp.zeros(prompts, jnp.int32),
            ended_B=jnp.zeros(prompts, bool),
            done_B=budgets_B == 0,
            notes=search.first_notes(prompts),
        )
        new_RN = jnp.full((prompts * search.width, room), -1, jnp.int32)
        return _Progress(reading, new_RN, found, jnp.zeros((), jnp.int32))

    def _loop(
        self,
        params: Any,
        progress: _Progress,
        request: Request,
        steps: jax.Array,
        search: Search,
        rules: Rules,
    ) -> _Progress:
        """Up to `steps` more tokens."""
        stop = progress.step + steps

        def advance(p: _Progress) -> _Progress:
            reading, new_RN = p.reading, p.new_RN
            found, chosen_R, parents_R = search.advance(
                p.found, reading.logits_RV, new_RN, p.step, request, rules
            )
            if parents_R is not None:
                alike = (new_RN == new_RN[parents_R]).all(0).cumprod().sum()
                reading, new_RN = reading.reorder(parents_R, alike, p.step), new_RN[parents_R]
            reading = self.reader.advance(params, reading, chosen_R)
            return _Progress(reading, new_RN.at[:, p.step].set(chosen_R), found, p.step + 1)

        last = jax.lax.while_loop(
            lambda p: (p.step < stop) & ~p.found.done_B.all(), advance, progress
        )
        return dataclasses.replace(last, found=hooks.active().whole(last.found))


def prompt_keys(seed: int | Sequence[int], count: int) -> np.ndarray:
    """Each prompt's draws follow from the seed and its place in the list."""
    return np.random.SeedSequence(seed).generate_state(2 * count).reshape(-1, 2)


def _pad_left(rows: Sequence[Sequence[int]], value: int, least: int = 0) -> jax.Array:
    padded = np.full((len(rows), bucket(max(least, *map(len, rows)), 16)), value, np.int32)
    for index, row in enumerate(rows):
        padded[index, padded.shape[1] - len(row) :] = row
    return jnp.asarray(padded)
