"""What BERT's and BART's objectives share: a row is a window of sentences and its own dice."""

import abc
from collections.abc import Iterator, Sequence

import numpy as np

from lm_zoo.data.batches import Batch, shuffle, stack, stacked, windows_per_epoch
from lm_zoo.data.passages import Passage, passages
from lm_zoo.data.shards import TokenStream
from lm_zoo.errors import require
from lm_zoo.objectives.objective import Objective

_TRAINING, _VALIDATION = 1, 2
SHORTEST_ROW = 8


class Noised(Objective):
    structure = "sentences"

    @abc.abstractmethod
    def row(
        self, text: Iterator[Passage], tokens: TokenStream, seq_len: int, rng: np.random.Generator
    ) -> tuple[Batch, int]:
        """One row's arrays from as much of `text` as fits, and the last place that it took."""

    def __post_init__(self) -> None:
        super().__post_init__()
        shortest = min([self.config.seq_len, *self.config.phases.seq_lens])
        require(shortest >= SHORTEST_ROW, f"seq_len must be at least {SHORTEST_ROW} for this model")

    def train_batch(self, tokens: TokenStream, rows: Sequence[int], seq_len: int) -> Batch:
        """The dice follow the row's number, not its text, so each epoch draws afresh."""
        seed = self.config.seed
        starts = shuffle(rows, windows_per_epoch(len(tokens), seq_len), seed, seq_len)
        dice = (np.random.default_rng([seed, number, _TRAINING]) for number in rows)
        texts = (passages(tokens, self.tokenizer, start, seq_len) for start in starts)
        return stack([self.row(text, tokens, seq_len, next(dice))[0] for text in texts])

    def valid_batches(self, tokens: TokenStream, rows: int) -> Iterator[Batch]:
        return stacked(self._valid_rows(tokens), rows)

    def _valid_rows(self, tokens: TokenStream) -> Iterator[Batch]:
        """Each row goes on where the last stopped. They are the same for every seed."""
        seq_len, start = self.config.seq_len, 0
        while start < min(len(tokens), self.config.eval_tokens or len(tokens)):
            text = passages(tokens, self.tokenizer, start, seq_len, exact=True)
            row, last = self.row(
                text, tokens, seq_len, np.random.default_rng([0, start, _VALIDATION])
            )
            start = max(start, last) + 1
            yield row


def share_of(count: float, share: float, rng: np.random.Generator) -> int:
    """Rounded up or down at random, so that the share is exact on average even of a few."""
    return int(count * share + rng.random())
