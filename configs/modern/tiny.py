"""The modern recipe at depth 4, on the built-in text.

    scripts/run train --config=modern/tiny --workdir=runs/modern-tiny

Meant for a laptop: under two minutes, with no download. Its length is fixed, to stay that short.
"""

from lm_zoo.config import Config
from lm_zoo.configs.modern._family import modern


def get_config() -> Config:
    config = modern(depth=4)
    config.tokenizer.vocab_size = 8192
    config.steps = 400
    config.eval_tokens = 65_536
    return config
