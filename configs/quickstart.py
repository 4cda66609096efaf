"""A first run: a small modern GPT on the source of the Python standard library that runs it.

    scripts/run train --config=quickstart --workdir=runs/quickstart

Meant for 2 CPU cores: under 3 minutes and 3 GB, with no download.
Add --config.data.train=my_books/ for text of your own, in any language.
"""

from lm_zoo.config import Config
from lm_zoo.configs.modern._family import modern


def get_config() -> Config:
    config = modern(depth=3)
    config.tokenizer.vocab_size = 4096
    config.steps = 500
    config.batch_size, config.seq_len = 16, 128
    config.eval_every, config.eval_tokens = 200, 65_536
    config.checkpoint_every = 200
    config.sample_tokens = 120
    return config
