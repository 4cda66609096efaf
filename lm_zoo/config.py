"""A run is a config: this one, composed of those that sit beside the code that reads them."""

import copy
import dataclasses
import math
from typing import Any

from lm_zoo import fields
from lm_zoo.data.config import DataConfig, TokenizerConfig
from lm_zoo.errors import require
from lm_zoo.models.config import DType, TransformerConfig
from lm_zoo.training.config import OptimizerConfig

DURATIONS = ("steps", "epochs", "tokens", "tokens_per_parameter")


@dataclasses.dataclass(slots=True)
class Config:
    model: TransformerConfig = dataclasses.field(default_factory=TransformerConfig)
    data: DataConfig = dataclasses.field(default_factory=DataConfig)
    tokenizer: TokenizerConfig = dataclasses.field(default_factory=TokenizerConfig)
    optimizer: OptimizerConfig = dataclasses.field(default_factory=OptimizerConfig)
    objective: str = "next_token"
    init: str | None = None  # a workdir whose weights and tokenizer this run starts from
    seed: int = 0

    # Setting one of these clears the others.
    steps: int | None = None
    epochs: float | None = None
    tokens: int | None = None
    tokens_per_parameter: float | None = None

    batch_size: int = 8  # rows a step, over all devices
    seq_len: int = 256
    micro_batch_size: int | None = None  # the most rows that a device takes at once
    dtype: DType = "auto"  # of products; weights and optimizer state are always float32

    log_every: int = 10  # steps; the last is always logged, evaluated and saved
    eval_every: int = 1000  # 0 is only at the end
    eval_tokens: int | None = None  # None is the whole validation split
    checkpoint_every: int = 1000  # 0 is only by the clock
    checkpoint_minutes: float = 15.0  # 0 is only by steps
    keep_checkpoints: int = 3
    milestones: list[int] = dataclasses.field(default_factory=list)  # steps saved for good
    stop_at: int | None = None  # save and stop after this step, leaving the schedule as it is
    sample_tokens: int = 0  # the length of the sample that the command prints at the end

    year: int | None = None  # of the recipe, for `list`

    def __setattr__(self, name: str, value: Any) -> None:
        if name in DURATIONS and value is not None:
            for duration in DURATIONS:
                object.__setattr__(self, duration, None)
        object.__setattr__(self, name, value)

    def resolve(self) -> "Config":
        """A checked copy, with every value derived that does not depend on the data."""
        config = copy.deepcopy(self)
        fields.check(config)
        require(
            any(getattr(config, name) for name in DURATIONS),
            f"the run has no length; set one of {', '.join(DURATIONS)} above 0",
        )
        positive = ("batch_size", "seq_len", "micro_batch_size", "log_every", "eval_tokens")
        for name in (*positive, "keep_checkpoints", "stop_at"):
            require(getattr(config, name) != 0, f"{name} must be at least 1")
        require(config.seed < 2**32, "seed must be below 2^32")
        config.model.resolve(config.seq_len)
        config.data.resolve()
        config.tokenizer.resolve()
        config.optimizer.resolve()
        return config

    def fit_vocabulary(self, tokenizer_size: int) -> None:
        self.model.vocab_size = self.model.vocab_size or tokenizer_size
        require(
            self.model.vocab_size >= tokenizer_size,
            f"the tokenizer has {tokenizer_size} ids, beyond model.vocab_size "
            f"({self.model.vocab_size}); raise that, or set it to 0 to follow the tokenizer",
        )

    def fit_duration(self, rows_per_epoch: int, parameters: int) -> int:
        """Turns any duration into `steps`, the only one that the loop knows."""
        if self.epochs:
            self.steps = math.ceil(self.epochs * rows_per_epoch / self.batch_size)
        elif not self.steps:
            tokens = self.tokens or (self.tokens_per_parameter or 0) * parameters
            self.steps = math.ceil(tokens / (self.batch_size * self.seq_len))
        return self.steps
