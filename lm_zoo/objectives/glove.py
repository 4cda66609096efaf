"""GloVe: weighted least squares on the logarithms of co-occurrence counts.

A "token" of this objective is one cell of that matrix. Shapes: B batch, T cells, D width.
"""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lm_zoo.data.batches import Batch, shuffle, stack, stacked, windows_per_epoch
from lm_zoo.data.cooccurrence import open_cooccurrences
from lm_zoo.data.corpus import Corpus
from lm_zoo.data.shards import TokenStream
from lm_zoo.errors import require
from lm_zoo.models.matmul import row_products
from lm_zoo.objectives.objective import RowSparse, Terms
from lm_zoo.registry import register

WEIGHT_POWER = 0.75


@register("objective", "glove")
class GloVe(RowSparse):
    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.config.seq_len % 2 == 0, "GloVe takes each pair both ways; make seq_len even")
        window, self._train_tokens = self.config.vectors.window, 0
        self._pairs = functools.cache(lambda x: open_cooccurrences(x, self.tokenizer, window))

    def fits_model(self) -> bool:
        return super().fits_model() and self.config.model.bias

    @property
    def coefficients(self) -> Mapping[str, float]:
        return {"cell": 1.0}

    def check(self, corpus: Corpus) -> None:
        self._train_tokens = len(corpus.train)

    def rows_per_epoch(self, tokens: TokenStream) -> int:
        return windows_per_epoch(len(self._pairs(tokens)) // 3, self.config.seq_len // 2)

    def train_batch(self, tokens: TokenStream, rows: Sequence[int], seq_len: int) -> Batch:
        starts = shuffle(rows, self.rows_per_epoch(tokens), self.config.seed, seq_len // 2)
        return stack([self._row(self._pairs(tokens), start, 1.0) for start in starts])

    def valid_batches(self, tokens: TokenStream, rows: int) -> Iterator[Batch]:
        """A held-out text's counts are scaled up to the training text's size."""
        pairs, scale = self._pairs(tokens), self._train_tokens / len(tokens)
        count = min(len(pairs) // 3, (self.config.eval_tokens or len(pairs)) // 2)
        starts = range(0, max(1, count), self.config.seq_len // 2)
        return stacked((self._row(pairs, start, scale) for start in starts), rows)

    def looked_up(self, batch: Batch) -> dict[str, jax.Array]:
        sides = {"token": batch["words"], "context": batch["contexts"]}
        return {f"{side}_{x}": ids for side, ids in sides.items() for x in ("embedding", "bias")}

    def weights(self, batch: Batch) -> Terms:
        return {"cell": jnp.sum(batch["weights"] > 0, dtype=jnp.float32)}

    def sums(
        self, params: Any, frozen: Any, carry: Any, batch: Batch, key: jax.Array | None
    ) -> tuple[Terms, Any]:
        products_BT = row_products(params["token_embedding"], params["context_embedding"])
        errors_BT = products_BT + (params["token_bias"] + params["context_bias"])[..., 0]
        return {"cell": jnp.sum(batch["weights"] * jnp.square(errors_BT - batch["logs"]))}, carry

    def _row(self, pairs: TokenStream, start: int, scale: float) -> Batch:
        first, second, bits = (
            pairs.read(3 * start, 3 * (start + self.config.seq_len // 2)).reshape(-1, 3).T
        )
        is_diagonal = first == second  # one cell, which a pair of like words adds to twice
        counts = np.ascontiguousarray(bits).view(np.float32) * np.float32(1 + is_diagonal)
        weights = np.minimum(1, counts / self.config.vectors.full_weight_at) ** WEIGHT_POWER
        return {
            "words": np.append(first, second),
            "contexts": np.append(second, first),
            "logs": np.tile(np.log(counts * scale), 2),
            "weights": np.append(weights, weights * ~is_diagonal),
        }
