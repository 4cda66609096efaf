"""Four IsoFLOP curves of five sizes, for one GPU: the modern recipe on 2 GB of FineWeb.

    scripts/run sweep --config=scaling/h100 --workdir=runs/h100

Meant for one H100, and sized by arithmetic for about ten minutes there. It has not been run.
"""

from lm_zoo.config import Config
from lm_zoo.configs._corpora import FINEWEB_FIRST_FILE
from lm_zoo.configs.modern._family import modern
from lm_zoo.sweeps.config import SweepConfig


def get_config() -> Config:
    config = modern(depth=4)
    config.model.width, config.model.heads, config.model.mup_width = 192, 6, 192
    config.data.train, config.tokenizer.vocab_size = FINEWEB_FIRST_FILE, 1024
    config.optimizer.learning_rate = 0.03
    config.batch_size, config.seq_len = 64, 512
    config.eval_every, config.eval_tokens = 0, 2_097_152
    config.checkpoint_every, config.keep_checkpoints = 0, 2
    config.parallel.chips = "h100:1"
    config.sweep = SweepConfig(budgets=[4e14, 8e14, 1.6e15, 3.2e15], batch_exponent=0.0)
    return config
