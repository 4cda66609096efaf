"""InstructGPT's first stage: a base model learns to answer, from instructions or conversations.

    scripts/run train --config=align/sft --workdir=runs/sft --config.data.train=mine.jsonl

Meant for one GPU, or minutes on a CPU for a few thousand rows. Add --config.init=MODEL for another
decoder. Without data of yours, it fetches Dolly.
Departures: one epoch without dropout, where the paper has 16 with it.
"""

from lm_zoo.config import Config
from lm_zoo.configs.align._family import DOLLY, align


def get_config() -> Config:
    return align("sft", "hf:openai-community/gpt2", DOLLY, 1e-4)
