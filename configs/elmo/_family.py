"""ELMo's sizes, and the recipe for a task's head on one.

Departures: AdamW or Muon; a full softmax over the commonest words, in place of a sampled one over
all; and shuffled rows that each start from zeros, in place of a carried state.
"""

from lm_zoo.config import Config
from lm_zoo.configs._corpora import WIKIPEDIA
from lm_zoo.data.config import DataConfig, TokenizerConfig
from lm_zoo.models.config import ModelConfig
from lm_zoo.training.config import OptimizerConfig

SIZES = {  # width, cells, filters, a word's bytes, predicted words, rate, rows
    "tiny": (48, 96, [8, 16, 24], 12, 2048, 8e-3, 16),
    "small": (128, 256, [32, 64, 96, 96, 96], 16, 5000, 1e-2, 64),
    "original": (512, 4096, [32, 32, 64, 128, 256, 512, 1024], 50, 65_536, 1e-3, 256),
}


def elmo(size: str) -> Config:
    width, cells, filters, word_bytes, predicted, rate, rows = SIZES[size]
    model = ModelConfig("elmo", layers=2, width=width, hidden_width=cells, init="glorot")
    model.filters, model.word_bytes, model.predicted_words = filters, word_bytes, predicted
    model.tie_embeddings, model.dropout = False, 0.1 * (size == "original")
    config = Config(
        year=2018,
        model=model,
        objective="two_way",
        data=DataConfig(train=WIKIPEDIA),
        tokenizer=TokenizerConfig("words", vocab_size=1_000_000, punctuation="apart"),
        optimizer=_optimizer(rate),
        epochs=1,
        batch_size=rows,
        seq_len=32,
        log_every=50,
        eval_tokens=65_536,
    )
    if size == "small":
        config.optimizer.kind = "muon"
        config.optimizer.head_rate_scale = config.optimizer.vector_rate_scale = 0.5
    return config


def on_frozen(objective: str, train: str) -> Config:
    """The shape is `init`'s, which may also be word vectors."""
    config = elmo("small")
    config.init, config.objective, config.data = "runs/elmo-small", objective, DataConfig(train)
    config.model.dropout, config.optimizer = 0.2, _optimizer(5e-3)
    config.epochs, config.evaluations, config.batch_size, config.seq_len = 12, 4, 32, 512
    config.eval_every = config.checkpoint_every = 0
    return config


def _optimizer(rate: float) -> OptimizerConfig:
    return OptimizerConfig(
        learning_rate=rate,
        beta2=0.99,
        weight_decay=0.01,
        schedule="linear",
        warmup_fraction=0.03,
        final_rate_scale=0.0,
    )
