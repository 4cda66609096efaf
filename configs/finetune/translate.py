"""Translates with BART, from a table or from aligned files.

    scripts/run train --config=finetune/translate --workdir=runs/de-en

Meant for one GPU. Without data of yours it takes WMT14, from German to English.
Departure: the paper gives a foreign source an encoder of its own; here BART's own reads it.
"""

from lm_zoo.config import Config
from lm_zoo.configs._corpora import WMT14_TRAIN, WMT14_VALID
from lm_zoo.configs.finetune._family import finetune
from lm_zoo.data.config import DataConfig
from lm_zoo.decoding.config import DecodingConfig


def get_config() -> Config:
    data = DataConfig(train=WMT14_TRAIN, valid=WMT14_VALID, source="de", target="en")
    data.skip_long_pairs = True
    config = finetune("translation", data, "hf:facebook/bart-base")
    config.batch_size, config.seq_len, config.optimizer.learning_rate = 8, 256, 1e-4
    config.label_smoothing, config.best_by = 0.1, "loss"
    config.decoding = DecodingConfig(temperature=0.0, beams=4)
    return config
