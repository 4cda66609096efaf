"""What the step needs to know about a task, and all that it knows."""

import abc
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import flax.linen as nn
import jax

from lm_zoo.config import Config
from lm_zoo.data.batches import Batch
from lm_zoo.data.shards import TokenStream
from lm_zoo.data.tokenizer import Tokenizer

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

    @property
    @abc.abstractmethod
    def coefficients(self) -> Mapping[str, float]: ...

    @abc.abstractmethod
    def train_batch(self, tokens: TokenStream, step: int) -> Batch:
        """The global batch of a step, as a pure function of the seed and the step."""

    @abc.abstractmethod
    def valid_batches(self, tokens: TokenStream, rows: int) -> Iterator[Batch]: ...

    @abc.abstractmethod
    def weights(self, batch: Batch) -> Terms:
        """Each term's divisor, which must follow from the batch alone."""

    @abc.abstractmethod
    def sums(
        self, params: Any, frozen: Any, carry: Any, batch: Batch, key: jax.Array | None
    ) -> tuple[Terms, Any]:
        """Each term summed over the batch, and the next carry. No key means no dropout."""

    def initial_carry(self, rows: int) -> Any:
        """State that each row hands to the same row of the next batch, as an RNN's does."""
        return None

    def frozen(self) -> Any:
        """Parameters that the loss reads and never trains."""
        return None
