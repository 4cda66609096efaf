"""How likely each ending of a context is, with whatever the endings share read only once.

Text goes through the model's own cache in chunks of one shape, so any decoder can do it, and
nothing compiles for each length. Shapes: B rows, W chunk width, V vocabulary.
"""

import functools
import logging
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from lm_zoo.data.batches import bucket, common_start
from lm_zoo.data.tokenizer import Tokenizer
from lm_zoo.errors import DivergedError, require
from lm_zoo.models import hooks
from lm_zoo.models.attention import Layout
from lm_zoo.progress import progress_bar

log = logging.getLogger(__name__)

_ROWS = {"cpu": 16, "gpu": 128, "tpu": 128}
_TAIL_WIDTH, _MOST_CACHED = 16, {"cpu": 2**14, "gpu": 2**16, "tpu": 2**15}


class Text(NamedTuple):
    ids: list[int]
    scored: int  # how many of the last ones


class Score(NamedTuple):
    log_probability: float
    is_greedy: bool  # every scored token is the model's first choice
    tokens: int


class _Lane(NamedTuple):
    """What one row of a batch reads: a prefix, and then each tail from the end of that."""

    prefix: list[int]
    tails: list[tuple[Text, int]]  # and where its score goes


class _Shape(NamedTuple):
    rows: int
    first: int  # the width of a prefix's first chunk, or 0 if it is like the rest
    width: int
    room: int  # in the cache


def join(tokenizer: Tokenizer, context: str, ending: str, opens: bool = False) -> Text:
    """Tokenized as one text. A token that spans the join is scored with the ending."""
    start = [tokenizer.end_id] * opens
    whole = start + tokenizer.encode_typed(context + ending)
    alone = start + tokenizer.encode_typed(context.rstrip())
    shared = common_start([whole, alone])
    return (
        Text(whole, len(whole) - shared) if shared else Text([tokenizer.end_id, *whole], len(whole))
    )


class Continuations:
    def __init__(self, module: nn.Module, params: Any, vocab_size: int, jit: Any) -> None:
        require(
            not hasattr(module, "encode"),
            "only a decoder-only model continues a text; fine-tune this one for the task",
        )
        self.module, self.params, self.vocab_size = module, params, vocab_size
        self.context: int = module.config.context
        self._extend = jit(lambda *inputs: self._read(*inputs)[1], donate_argnums=1)
        self._open = jit(lambda *inputs: self._read(*inputs)[1], static_argnums=4)
        self._score = jit(self._read_and_score, donate_argnums=1)
        self._empty = functools.cache(self._cache_shapes)
        self._copy = jit(lambda cache: jax.tree.map(jnp.copy, cache))

    def score(self, groups: Sequence[Sequence[Text]]) -> tuple[list[list[Score]], int]:
        """Also how many groups lost the start of their context, to fit the model's."""
        excesses = [max(0, max(len(x.ids) for x in group) - 1 - self.context) for group in groups]
        fitted, texts = [], list[Text]()
        for group, excess in zip(groups, excesses, strict=True):
            longest = max(text.scored for text in group)
            require(
                longest <= self.context,
                f"an answer has {longest} tokens, and the model reads {self.context}",
            )
            kept = (Text(x.ids[min(excess, len(x.ids) - 1 - x.scored) :], x.scored) for x in group)
            fitted.append([(text, len(texts) + n) for n, text in enumerate(kept)])
            texts += [text for text, _ in fitted[-1]]

        if not texts:
            return [], 0
        longest = max(len(text.ids) for text in texts)
        rows = min(_ROWS[jax.default_backend()], bucket(len(texts), 1))
        rows = max(1, min(rows, _MOST_CACHED[jax.default_backend()] // bucket(longest, 1)))
        lanes = _lanes(fitted, rows)
        width = min(64, bucket(int(np.median([len(lane.prefix) for lane in lanes])) // 8, 16))
        found = np.zeros((2, len(texts)))  # log-probabilities, and tokens that were not the first
        batches = [lanes[start : start + rows] for start in range(0, len(lanes), rows)]
        prefixes, tails = np.array([_extent(batch, width) for batch in batches]).T
        # A cache's first call sees only itself, which is quicker, so many batches make it long.
        first = int(np.quantile(prefixes, 0.3, method="lower")) if len(batches) >= 4 else 0
        needs, done = (prefixes.clip(first) + tails).tolist(), 0
        lengths = _cache_lengths(needs)
        with progress_bar("Scoring", len(texts)) as report:
            for batch, need in zip(batches, needs, strict=True):
                shape = _Shape(rows, first, width, min(x for x in lengths if x >= need))
                for count in self._score_batch(batch, shape, found):
                    report(done := done + count, "texts")
        if not np.isfinite(found).all():
            raise DivergedError("a score is not finite; choose an earlier checkpoint with --step")
        scores = [
            [Score(float(found[0, n]), not found[1, n], text.scored) for text, n in group]
            for group in fitted
        ]
        if cut := sum(map(bool, excesses)):
            log.warning("%d of %d prompts lost their start, to fit the context", cut, len(groups))
        return scores, cut

    def _score_batch(self, lanes: list[_Lane], shape: _Shape, found: np.ndarray) -> Iterator[int]:
        """Prefixes are padded on the left and tails on the right, so each text is unbroken."""
        rows, first, width, room = shape
        padded, starts_B1 = max(first, _extent(lanes, width)[0]), np.zeros((rows, 1), np.int32)
        prefixes = np.zeros((rows, padded), np.int32)
        for row, lane in enumerate(lanes):
            starts_B1[row], prefixes[row, padded - len(lane.prefix) :] = (
                len(lane.prefix),
                lane.prefix,
            )
        both = (prefixes, starts_B1 + np.arange(-padded, 0, dtype=np.int32))
        if first:
            cache = self._open(self.params, {}, *(x[:, :first] for x in both), room)
        else:
            cache = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), self._empty(rows, room))
        for at in range(first, padded, width):
            cache = self._extend(self.params, cache, *(x[:, at : at + width] for x in both))

        turns = max(len(lane.tails) for lane in lanes)
        for turn in range(turns):
            tails = {row: lane.tails[turn] for row, lane in enumerate(lanes) if lane.tails[turn:]}
            length = _round_up(max(len(text.ids) - 1 for text, _ in tails.values()), _TAIL_WIDTH)
            ids = np.zeros((rows, length + 1), np.int32)
            for row, (text, _) in tails.items():
                ids[row, : len(text.ids)] = text.ids
            own, chunks = cache if turn == turns - 1 else self._copy(cache), []
            for at in range(0, length, _TAIL_WIDTH):
                positions_BW = starts_B1 + np.arange(at, at + _TAIL_WIDTH, dtype=np.int32)
                chunk, own = self._score(
                    self.params, own, ids[:, at : at + _TAIL_WIDTH + 1], positions_BW
                )
                chunks.append(chunk)
            each = np.concatenate(
                [np.asarray(chunk, float) for chunk in chunks or [np.zeros((2, rows, 0))]], -1
            )
            for row, (text, number) in tails.items():
                stop = len(text.ids) - 1
                found[:, number] = each[:, row, stop - text.scored : stop].sum(-1)
            yield len(tails)

    def _read(
        self, params: Any, cache: Any, tokens_BW: jax.Array, positions_BW: jax.Array, room: int = 0
    ) -> Any:
        """Padding before a text has a position below 0, and a segment of its own."""
        segments_BW = (positions_BW >= 0).astype(jnp.int32)
        layout = Layout(positions_BW.clip(0, self.context - 1), segments_BW, room)
        variables = {"params": params, "cache": cache}
        outputs, kept = self.module.apply(
            variables, tokens_BW, layout, method="features", mutable=["cache"]
        )
        return outputs, kept["cache"]

    def _read_and_score(
        self, params: Any, cache: Any, ids: jax.Array, positions_BW: jax.Array
    ) -> tuple[jax.Array, Any]:
        (features, output_layer), cache = self._read(params, cache, ids[:, :-1], positions_BW)
        logits_BWV = output_layer(features)
        chosen_BW = jnp.take_along_axis(logits_BWV, ids[:, 1:, None], -1)[..., 0]
        is_beaten_BW = chosen_BW < logits_BWV[..., : self.vocab_size].max(-1)
        found = jnp.stack([chosen_BW - jax.nn.logsumexp(logits_BWV, -1), is_beaten_BW])
        return hooks.active().whole(found), cache

    def _cache_shapes(self, rows: int, length: int) -> Any:
        zeros_B1 = jnp.zeros((rows, 1), jnp.int32)
        return jax.eval_shape(
            lambda x: self._read(x, {}, zeros_B1, zeros_B1, length)[1], self.params
        )


def _lanes(groups: list[list[tuple[Text, int]]], rows: int) -> list[_Lane]:
    """A lane for each group; or, if most of every text is the same, that prefix in every row."""
    every = [tail for group in groups for tail in group]
    shared = _shared([text for text, _ in every])
    if len(groups) > rows and 3 * shared > np.mean([len(text.ids) for text, _ in every]):
        every.sort(key=lambda tail: -len(tail[0].ids))
        return [_lane(every[row::rows], shared) for row in range(rows)]
    lanes = []
    for group in groups:
        shared, longest = _shared([text for text, _ in group]), max(len(x.ids) for x, _ in group)
        # The longest tail fills its last chunk with shared tokens, where it would have padding.
        shared = max(0, longest - 1 - _round_up(longest - 1 - shared, _TAIL_WIDTH))
        lanes.append(_lane(sorted(group, key=lambda tail: -len(tail[0].ids)), shared))
    return sorted(lanes, key=lambda lane: (_extent([lane], 1)[1], len(lane.prefix)), reverse=True)


def _cache_lengths(needs: list[int]) -> set[int]:
    """Each call reads its whole cache, but each length compiles, so many batches get a few."""
    shares = [1.0, *[0.8] * (len(needs) >= 12), *[0.45] * (len(needs) >= 48)]
    return {_round_up(int(x), 32) for x in np.quantile(needs, shares, method="higher")}


def _lane(tails: list[tuple[Text, int]], shared: int) -> _Lane:
    rest = [(Text(text.ids[shared:], text.scored), number) for text, number in tails]
    return _Lane(tails[0][0].ids[:shared], rest)


def _shared(texts: list[Text]) -> int:
    """How many first tokens all have, short of any token that predicts a scored one."""
    return min(
        common_start([text.ids for text in texts]),
        *(len(text.ids) - 1 - text.scored for text in texts),
    )


def _extent(lanes: list[_Lane], width: int) -> tuple[int, int]:
    """The slots that the prefixes take, and then the tails."""
    tail = max(len(text.ids) - 1 for lane in lanes for text, _ in lane.tails)
    return _round_up(max(len(lane.prefix) for lane in lanes), width), _round_up(tail, _TAIL_WIDTH)


def _round_up(size: int, multiple: int) -> int:
    return size + -size % multiple
