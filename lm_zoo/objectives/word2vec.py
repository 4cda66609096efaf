"""word2vec: skip-gram and CBOW, each with negative sampling or hierarchical softmax.

All four ask yes-or-no questions of output vectors. Neighbouring words share their negatives, or the
inner nodes above them, so that the work is matrix products.
Shapes: B batch, M a row's kept words, N blocks, G a block's words, I those with the window on
either side, O places in a window, K output vectors, D width.
"""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lm_zoo.data.batches import Batch, shuffle, stack, stacked, windows_per_epoch
from lm_zoo.data.corpus import Corpus
from lm_zoo.data.huffman import HuffmanTree
from lm_zoo.data.shards import TokenStream
from lm_zoo.errors import require
from lm_zoo.models.matmul import inner_products, row_products
from lm_zoo.objectives.objective import RowSparse, Terms
from lm_zoo.registry import register

NOISE_POWER = 0.75
SURVEYED_ROWS = 32  # from which a block's need of inner nodes is judged


@dataclasses.dataclass
class _Statistics:
    """Of the training text. Arrays are by word."""

    rarity: np.ndarray  # 1 over the chance of being kept; infinite for a control token
    kept: int  # words in a row
    noise: np.ndarray  # cumulative
    tree: HuffmanTree | None
    room: int = 0  # for a block's inner nodes


@register("objective", "cbow")
class CBOW(RowSparse):
    """Predicts each word from the mean of its window."""

    _statistics: _Statistics | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        settings = self.config.vectors
        require(
            not settings.subsample or self.config.seq_len >= 8 * settings.stretch,
            "a row keeps whole stretches, so subsampling needs a seq_len of 8 x vectors.stretch",
        )

    def fits_model(self) -> bool:
        return super().fits_model() and not self.config.model.bias

    @property
    def coefficients(self) -> Mapping[str, float]:
        return {"word": 1.0}

    def check(self, corpus: Corpus) -> None:
        self._statistics = self._survey(corpus.train)

    def train_batch(self, tokens: TokenStream, rows: Sequence[int], seq_len: int) -> Batch:
        self._statistics = self._statistics or self._survey(tokens)
        seed = self.config.seed
        starts = shuffle(rows, windows_per_epoch(len(tokens), seq_len), seed, seq_len)
        texts = (tokens.read(start, start + seq_len) for start in starts)
        return stack([self._row(text, (seed, n)) for text, n in zip(texts, rows, strict=True)])

    def valid_batches(self, tokens: TokenStream, rows: int) -> Iterator[Batch]:
        seq_len, limit = self.config.seq_len, self.config.eval_tokens or len(tokens)
        starts = range(0, min(len(tokens), limit), seq_len)
        texts = (tokens.read(start, min(len(tokens), start + seq_len)) for start in starts)
        every = (self._row(text, (0, number, 1)) for number, text in enumerate(texts))
        return stacked(every, rows)

    def looked_up(self, batch: Batch) -> dict[str, jax.Array]:
        ids = {"token_embedding": self._inputs(batch["words"])}
        if self.config.vectors.hierarchical:
            return ids | {"context_embedding": batch["nodes"]}
        return ids | {
            "context_embedding": batch["words"],
            "context_embedding/noise": batch["noise"],
        }

    def weights(self, batch: Batch) -> Terms:
        return {"word": jnp.sum(sum(self._sees(batch)) > 0, dtype=jnp.float32)}

    def sums(
        self, params: Any, frozen: Any, carry: Any, batch: Batch, key: jax.Array | None
    ) -> tuple[Terms, Any]:
        sees, outputs = self._sees(batch), params["context_embedding"]
        sizes_BM = sum(sees)
        shares = [seen_BM / jnp.maximum(1, sizes_BM) for seen_BM in sees]
        means_BMD = _window_sums(params["token_embedding"], shares, self._offsets())
        counts_BM = jnp.minimum(1, sizes_BM)
        if self.config.vectors.hierarchical:
            logits_BNGK = inner_products(self._blocks(means_BMD), outputs)
            yes, asked = (x * self._blocks(counts_BM)[..., None] for x in _paths(batch))
            return {"word": _logistic_loss(logits_BNGK, yes, asked)}, carry
        logits_BM = row_products(means_BMD, outputs)
        loss = _logistic_loss(logits_BM, counts_BM, counts_BM)
        return {"word": loss + self._noise_loss(params, means_BMD, counts_BM)}, carry

    def _noise_loss(self, params: Any, inputs: jax.Array, counts: jax.Array) -> jax.Array:
        """Each of an input's `counts` predictions has its negatives, which a stretch shares."""
        settings, noise_BNKD = self.config.vectors, params["context_embedding/noise"]
        inputs_BNGD = inputs.reshape(*noise_BNKD.shape[:2], -1, inputs.shape[-1])
        asked_BNG1 = counts.reshape(*inputs_BNGD.shape[:3], 1)
        asked_BNG1 *= settings.negatives / settings.shared_negatives
        return _logistic_loss(inner_products(inputs_BNGD, noise_BNKD), 0, asked_BNG1)

    def _inputs(self, words_BM: jax.Array) -> jax.Array:
        return jnp.pad(words_BM, ((0, 0), (self.config.vectors.window,) * 2))

    def _offsets(self) -> tuple[int, ...]:
        window = self.config.vectors.window
        return tuple(offset for offset in range(-window, window + 1) if offset)

    def _sees(self, batch: Batch) -> list[jax.Array]:
        """For each offset, [B, M]: 1 where a word's window holds the word so far from it."""
        segments_BM, reach_BM = batch["segments"], batch["reach"]
        return [
            1.0 * ((abs(x) <= reach_BM) & (_shifted(segments_BM, x) == segments_BM))
            for x in self._offsets()
        ]

    def _blocks(self, x_BM: jax.Array) -> jax.Array:
        return x_BM.reshape(len(x_BM), -1, self.config.vectors.block, *x_BM.shape[2:])

    def _row(self, text: np.ndarray, seed: Sequence[int]) -> Batch:
        """Segments count documents from 1; an empty place has 0, and reaches nowhere."""
        settings, known = self.config.vectors, self._statistics
        assert known, "the training text is checked first"
        rng = np.random.default_rng(seed)
        words_M, segments_M = self._subsample(text, known, rng)
        reach_M = rng.integers(1, settings.window + 1, known.kept, np.int32) * (segments_M > 0)
        row = {"words": words_M, "segments": segments_M, "reach": reach_M}
        if known.tree is None:
            draws = rng.random((known.kept // settings.stretch, settings.shared_negatives))
            return row | {
                "noise": np.int32(known.noise.searchsorted(draws * known.noise[-1], "right"))
            }
        leaves_NG = known.tree.leaves[words_M].reshape(-1, settings.block)
        nodes_NK, needs_N = known.tree.nodes_above(leaves_NG, known.room)
        reach_M *= (needs_N <= known.room).repeat(settings.block)  # a rare block waits an epoch
        ranges = known.tree.ranges[nodes_NK] * (nodes_NK >= 0)[..., None]
        return row | {"nodes": nodes_NK.clip(0), "leaves": leaves_NG, "ranges": ranges}

    def _subsample(self, text: np.ndarray, known: _Statistics, rng: Any) -> np.ndarray:
        """word2vec keeps a word whose draw is under 1. Here that bar moves, to fill the row."""
        draws = (1 - rng.random(len(text), np.float32)) * known.rarity.take(text)
        bar = np.partition(draws, known.kept)[known.kept] if known.kept < len(text) else np.inf
        places, found = np.flatnonzero(draws < bar), np.zeros((2, known.kept), np.int32)
        ends = np.flatnonzero(text == self.tokenizer.end_id)
        found[:, : len(places)] = text.take(places), 1 + ends.searchsorted(places)
        return found

    def _survey(self, tokens: TokenStream) -> _Statistics:
        settings, seq_len = self.config.vectors, self.config.seq_len
        counts = tokens.counts(self.tokenizer.vocab_size).astype(float)
        counts[list(self.tokenizer.special.values())] = 0
        require(
            np.count_nonzero(counts) > 1, "word2vec needs a text of two different words or more"
        )
        bar = settings.subsample * counts.sum() / counts.clip(1)
        chances = np.sqrt(bar) + bar if settings.subsample else np.ones_like(bar)
        kept = counts * chances.clip(max=1)
        share = kept.sum() / len(tokens) if settings.subsample else 1
        known = _Statistics(
            rarity=np.where(counts > 0, 1 / chances, np.inf).astype(np.float32),
            kept=settings.stretch * int(np.ceil(share * seq_len / settings.stretch)),
            noise=np.cumsum(counts**NOISE_POWER),
            tree=HuffmanTree(kept) if settings.hierarchical else None,
        )
        if known.tree:
            rng, starts = np.random.default_rng(0), np.linspace(0, len(tokens), SURVEYED_ROWS)
            texts = (tokens.read(start, start + seq_len) for start in starts.astype(int).tolist())
            words = np.concatenate([self._subsample(text, known, rng)[0] for text in texts])
            _, needs = known.tree.nodes_above(
                known.tree.leaves[words].reshape(-1, settings.block), 0
            )
            known.room = 16 * int(np.ceil(np.quantile(needs, 0.999, method="higher") / 16))
        return known


@register("objective", "skipgram")
class SkipGram(CBOW):
    """Predicts each word from every word of its window, one at a time."""

    def weights(self, batch: Batch) -> Terms:
        return {"word": jnp.sum(sum(self._sees(batch)))}

    def sums(
        self, params: Any, frozen: Any, carry: Any, batch: Batch, key: jax.Array | None
    ) -> tuple[Terms, Any]:
        settings, inputs_BNID = self.config.vectors, params["token_embedding"]
        outputs, segments_BNI = params["context_embedding"], self._inputs(batch["segments"])
        places_I, own = np.arange(segments_BNI.shape[-1]), slice(settings.window, -settings.window)
        apart_IG = abs(places_I[:, None] - places_I[own])
        is_near_BNIG = (apart_IG > 0) & (apart_IG <= self._blocks(batch["reach"])[:, :, None])
        sees_BNIG = 1.0 * (
            is_near_BNIG & (segments_BNI[..., None] == segments_BNI[:, :, None, own])
        )
        if settings.hierarchical:
            yes, asked = (sees_BNIG @ x for x in _paths(batch))
            return {"word": _logistic_loss(inner_products(inputs_BNID, outputs), yes, asked)}, carry
        logits_BNIG = inner_products(inputs_BNID, self._blocks(outputs))
        loss = _logistic_loss(logits_BNIG, sees_BNIG, sees_BNIG)
        return {"word": loss + self._noise_loss(params, inputs_BNID, sees_BNIG.sum(-1))}, carry

    def _inputs(self, words_BM: jax.Array) -> jax.Array:
        """[B, N, I]."""
        block, window = self.config.vectors.block, self.config.vectors.window
        places_NI = np.arange(0, words_BM.shape[1], block)[:, None] + np.arange(block + 2 * window)
        return super()._inputs(words_BM)[:, places_NI]


def _paths(batch: Batch) -> tuple[jax.Array, jax.Array]:
    """[B, N, G, K]: whether each word lies under each node's left child, and under the node."""
    leaves_BNG1 = batch["leaves"][..., None]
    first, right, stop = jnp.moveaxis(batch["ranges"][:, :, None], -1, 0)
    is_after_BNGK = first <= leaves_BNG1
    return 1.0 * (is_after_BNGK & (leaves_BNG1 < right)), 1.0 * (
        is_after_BNGK & (leaves_BNG1 < stop)
    )


def _logistic_loss(logits: jax.Array, yes: Any, asked: Any) -> jax.Array:
    """Of questions that are each `asked` so often, with the answer `yes` so often."""
    losses = asked * jax.nn.softplus(logits) - yes * logits
    return losses.reshape(len(losses), -1).sum(-1).sum()


def _shifted(x_BM: jax.Array, offset: int) -> jax.Array:
    """What lies `offset` further on, with zeros beyond the ends."""
    return jax.lax.pad(x_BM, jnp.zeros((), x_BM.dtype), ((0, 0, 0), (-offset, offset, 0)))


def _window_sums(padded: jax.Array, shares: list[jax.Array], offsets: Sequence[int]) -> Any:
    window, length = max(offsets), shares[0].shape[1]
    return sum(
        share_BM[..., None] * padded[:, window + offset : window + offset + length]
        for share_BM, offset in zip(shares, offsets, strict=True)
    )
