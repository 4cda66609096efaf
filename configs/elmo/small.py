"""ELMo at a size for a CPU.

    scripts/run train --config=elmo/small --workdir=runs/elmo-small \\
      --config.data.train=my_books/

Meant for a few million words, or several epochs of fewer.
Without text of yours, it fetches the English Wikipedia.
"""

from lm_zoo.config import Config
from lm_zoo.configs.elmo._family import elmo


def get_config() -> Config:
    return elmo("small")
