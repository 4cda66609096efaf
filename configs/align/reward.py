"""InstructGPT's second stage: a model learns which of two answers people prefer.

    scripts/run train --config=align/reward --workdir=runs/reward --config.init=runs/sft

Meant for one GPU, or minutes on a CPU for a few thousand pairs. Without data of yours, it fetches
Anthropic's comparisons. The paper's 6B model agrees with its labellers 72.4% of the time.
Departure: rewards are not shifted, because PPO centres them.
"""

from lm_zoo.config import Config
from lm_zoo.configs.align._family import HARMLESS, align


def get_config() -> Config:
    return align("reward", "runs/sft", HARMLESS, 5e-5)
