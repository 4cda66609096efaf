"""Tags each word, with an LSTM over a frozen ELMo or over word vectors.

    scripts/run train --config=elmo/tag --workdir=runs/elmo-tag \\
      --config.init=runs/elmo-small --config.data.train=eng.train

Meant for minutes on a CPU. CoNLL-2003 is licensed by Reuters, so bring your own copy. With ELMo the
paper's test F1 rises from 90.15 to 92.22. Departures: no learned CRF, and no other features.
"""

from lm_zoo.config import Config
from lm_zoo.configs.elmo._family import on_frozen


def get_config() -> Config:
    return on_frozen("tag", "eng.train")
