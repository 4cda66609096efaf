"""Learning from parallel text: predict each target from its source."""

from collections.abc import Iterator, Sequence

from lm_zoo.data.batches import Batch, shuffle, stack, stacked
from lm_zoo.data.corpus import Corpus
from lm_zoo.data.packing import PackedPairs
from lm_zoo.data.shards import TokenStream
from lm_zoo.objectives.seq2seq import Seq2Seq
from lm_zoo.registry import register

MOST_SKIPPED = 0.1  # a config's own setting is for a few outliers; more takes the user's word


@register("objective", "translation")
class Translation(Seq2Seq):
    structure = "pairs"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._packings: dict[TokenStream, PackedPairs] = {}

    def check(self, corpus: Corpus) -> None:
        for tokens in (corpus.train, corpus.valid):
            self._packing(tokens)

    def rows_per_epoch(self, tokens: TokenStream) -> int:
        return len(self._packing(tokens))

    def train_batch(self, tokens: TokenStream, rows: Sequence[int], seq_len: int) -> Batch:
        """Each epoch takes every pair once: the same rows, in a new order."""
        pairs = self._packing(tokens)
        chosen = shuffle(rows, len(pairs), self.config.seed)
        return stack([self.pack(pairs.row(index), pairs.lengths) for index in chosen])

    def valid_batches(self, tokens: TokenStream, rows: int) -> Iterator[Batch]:
        pairs, limit = self._packing(tokens), self.config.eval_tokens
        count = min(len(pairs), -(-limit // self.config.seq_len) if limit else len(pairs))
        every = (self.pack(pairs.row(index), pairs.lengths) for index in range(count))
        return stacked(every, rows)

    def _packing(self, tokens: TokenStream) -> PackedPairs:
        if tokens not in self._packings:
            config = self.config
            most = 1.0 if "data.skip_long_pairs" in config.overridden else MOST_SKIPPED
            self._packings[tokens] = PackedPairs(
                tokens, self.tokenizer, config.seq_len, config.data, most
            )
        return self._packings[tokens]
