"""What word2vec and GloVe share: raw prose, as words in lower case, with nothing held out."""

from lm_zoo.config import Config
from lm_zoo.configs._corpora import WIKIPEDIA
from lm_zoo.data.config import DataConfig, TokenizerConfig
from lm_zoo.models.config import ModelConfig
from lm_zoo.training.config import OptimizerConfig

RATES = {"cbow": (0.8, 0.3), "skipgram": (0.7, 1.0), "glove": (0.3, 1.0)}  # and first squares


def vectors(objective: str) -> Config:
    is_glove, (rate, first_square) = objective == "glove", RATES[objective]
    config = Config(
        year=2013 + is_glove,
        model=ModelConfig("vectors", layers=1, width=100, bias=is_glove, tie_embeddings=False),
        objective=objective,
        data=DataConfig(train=WIKIPEDIA, hold_out=False),
        tokenizer=TokenizerConfig(
            "words", vocab_size=1_000_000, lowercase=True, min_count=5, punctuation="dropped"
        ),
        optimizer=OptimizerConfig(
            kind="row_adagrad",
            learning_rate=rate,
            epsilon=first_square,
            weight_decay=0.0,
            clip_norm=None,
            schedule="linear",
            warmup_fraction=0.0,
            final_rate_scale=0.0,
        ),
        epochs=15 if is_glove else 5,
        batch_size=4,
        seq_len=4096 if is_glove else 1024,
        dtype="float32",
        log_every=500,
        eval_every=0,
        eval_tokens=65_536,
        checkpoint_every=0,
        keep_checkpoints=2,
    )
    config.vectors.window = 10 if is_glove else 5
    config.vectors.shared_negatives = 64 if objective == "skipgram" else 16
    return config


def tiny_vectors(objective: str) -> Config:
    config = vectors(objective)
    config.data, config.tokenizer.vocab_size = DataConfig(), 8192
    config.model.width, config.seq_len = 32, 1024
    return config
