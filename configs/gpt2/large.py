"""GPT-2 large (Radford et al., 2019): 774M parameters.

    scripts/run train --config=gpt2/large --workdir=runs/gpt2-large

Meant for 8 GPUs of 80 GB. The paper, by its own protocol: LAMBADA 60.12%, WikiText-103 22.05.
Departures: OpenWebText stands in for the unreleased WebText. The paper states no optimizer or
duration, so this takes GPT-3's AdamW, no dropout, and 52B tokens.
"""

from lm_zoo.config import Config
from lm_zoo.configs.gpt2._family import gpt2


def get_config() -> Config:
    return gpt2("large")
