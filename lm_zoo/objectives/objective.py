"""What the step needs to know about a task, and all that it knows."""

import abc
import collections
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import flax.linen as nn
import jax

from lm_zoo.config import Config
from lm_zoo.data.batches import Batch, windows_per_epoch
from lm_zoo.data.corpus import Corpus
from lm_zoo.data.shards import TokenStream
from lm_zoo.data.tokenizer import Tokenizer
from lm_zoo.errors import require
from lm_zoo.models.layers import take_rows
from lm_zoo.objectives.cross_entropy import Penalties

Terms = dict[str, jax.Array]


@dataclasses.dataclass
class Objective(abc.ABC):
    """The loss is the sum, over named terms, of coefficient x sum / weight.

    A term without a coefficient is only reported. A row of zeros must weigh nothing, because
    that is how a batch is padded to fit the devices.
    """

    config: Config
    module: nn.Module
    tokenizer: Tokenizer

    structure: ClassVar[str] = "plain"  # of the text that it reads, as `DataConfig` names it

    def __post_init__(self) -> None:
        config = self.config
        settings = {
            "plain": "data.sentences=false, and no data.source or data.target",
            "sentences": "data.sentences=true, and no pairs; for those, set objective=translation",
            "pairs": "parallel text; set data.source and data.target",
        }
        require(
            config.data.structure == self.structure,
            f"the objective {config.objective} needs {settings[self.structure]}",
        )
        require(
            isinstance(self, RowSparse) == (config.optimizer.kind == "row_adagrad"),
            "optimizer.kind=row_adagrad is for word2vec and GloVe, and they take no other",
        )
        require(
            self.fits_model(),
            f"the objective {config.objective} cannot train model.kind={config.model.kind}; "
            "start from a config of that model's family",
        )

    @property
    @abc.abstractmethod
    def coefficients(self) -> Mapping[str, float]: ...

    @abc.abstractmethod
    def train_batch(self, tokens: TokenStream, rows: Sequence[int], seq_len: int) -> Batch:
        """Those rows of the run. Each is a pure function of the seed and its number."""

    @abc.abstractmethod
    def valid_batches(self, tokens: TokenStream, rows: int) -> Iterator[Batch]: ...

    @abc.abstractmethod
    def weights(self, batch: Batch) -> Terms:
        """Each term's divisor, which must follow from the batch alone."""

    @abc.abstractmethod
    def sums(
        self, params: Any, frozen: Any, carry: Any, batch: Batch, key: jax.Array | None
    ) -> tuple[Terms, Any]:
        """Each term summed over the batch, and the next carry. No key means evaluation."""

    def sample_row(self, tokens: TokenStream, seq_len: int) -> Batch:
        """A batch of one row in the run's shapes, for tracing. `tokens` may be any text's."""
        return self.train_batch(tokens, [0], seq_len)

    def needed(self, params: Any, batch: Batch) -> Any:
        """What `sums` takes as its `params`, for that batch."""
        return params

    def fits_model(self) -> bool:
        return True

    def check(self, corpus: Corpus) -> None:  # noqa: B027
        """Refuses text that this objective cannot learn from."""

    def rows_per_epoch(self, tokens: TokenStream) -> int:
        return windows_per_epoch(len(tokens), self.config.seq_len)

    def initial_carry(self, rows: int) -> Any:
        """State that each row hands to the same row of the next batch, as an RNN's does."""
        return None

    def frozen(self) -> Any:
        """Parameters that the loss reads and never trains."""
        return None

    def apply(
        self, params: Any, key: jax.Array | None, method: Callable[..., Any] | str, *arguments: Any
    ) -> Any:
        """Calls a method of the model that takes `train`, which it does if there is a key."""
        rngs = None if key is None else {"dropout": key}
        return self.module.apply(
            {"params": params}, *arguments, train=key is not None, rngs=rngs, method=method
        )

    def penalties(self, key: jax.Array | None) -> Penalties:
        """Like dropout they apply in training alone, so a validation loss is a cross-entropy."""
        config = self.config
        return Penalties() if key is None else Penalties(config.label_smoothing, config.z_loss)

    def means(self, sums: Terms, weights: Terms) -> Terms:
        """The loss, and each term's mean where there are several. A weightless term is 0."""
        means = {name: sums[name] / (weights[name] + (weights[name] == 0)) for name in sums}
        loss: Any = sum(scale * means[name] for name, scale in self.coefficients.items())
        return {"loss": loss, **(means if len(means) > 1 else {})}

    def average(self, totals: Iterable[tuple[Terms, Terms]]) -> tuple[dict[str, float], Terms]:
        """The means of the terms that had weight in some batches' (sums, weights); the weights."""
        sums: Any = collections.defaultdict(float)
        weights: Any = collections.defaultdict(float)
        for batch_sums, batch_weights in totals:
            for name in batch_sums:
                sums[name] += float(batch_sums[name])
                weights[name] += float(batch_weights[name])
        means = self.means(sums, weights)
        return {name: float(x) for name, x in means.items() if weights.get(name, 1)}, weights


class RowSparse(Objective):
    """Its loss reads a few rows of each table, so `sums` gets only those as its `params`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        config = self.config
        require(not config.model.dropout, "word vectors have no model.dropout")
        require(config.tokenizer.kind == "words", "word vectors need tokenizer.kind=words")
        require(
            not (config.data.weights or config.phases.seq_lens),
            "word vectors take no data.weights or phases.seq_lens; list the files alone",
        )

    def fits_model(self) -> bool:
        return self.config.model.kind == "vectors"

    def needed(self, params: Any, batch: Batch) -> Any:
        looked_up = self.looked_up(batch).items()
        return {name: take_rows(params[name.partition("/")[0]], ids) for name, ids in looked_up}

    @abc.abstractmethod
    def looked_up(self, batch: Batch) -> dict[str, jax.Array]:
        """By a table's name, the ids of its rows, in any shape. "NAME/more" gives it more."""
