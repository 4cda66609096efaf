"""Four IsoFLOP curves of five sizes, for a laptop: the modern recipe on bytes, with a cosine.

    scripts/run sweep --config=scaling/laptop --workdir=runs/laptop --config.data.train=my_books/

Meant for 2 CPU cores: under 45 minutes. Its longest run takes 29 MB of text.
Add --config.sweep.branch=true for the same table at half the compute.
"""

from lm_zoo.config import Config
from lm_zoo.configs.modern._family import modern
from lm_zoo.sweeps.config import SweepConfig

LAYERS = 3


def get_config() -> Config:
    config = modern(LAYERS)
    config.model.width, config.model.heads, config.model.mup_width = 64, 4, 64
    config.tokenizer.vocab_size = 257  # any larger, and embeddings would be most of these models
    config.optimizer.learning_rate = 0.03
    config.optimizer.schedule, config.optimizer.final_rate_scale = "cosine", 0.1
    config.batch_size, config.seq_len = 16, 128
    config.log_every, config.eval_every, config.eval_tokens = 20, 0, 262_144
    config.checkpoint_every, config.checkpoint_minutes, config.keep_checkpoints = 0, 1.0, 2
    config.sweep = SweepConfig(
        sizes=[12 * LAYERS * width**2 for width in (32, 48, 64, 96, 128)],
        budgets=[3e12, 6e12, 9e12, 12e12],  # close together, or branching would save little
        keep_depth=True,
        batch_exponent=0.0,
    )
    return config
