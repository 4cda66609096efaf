"""DPO: a model learns from preferences directly, with no reward model and no rollouts.

    scripts/run train --config=align/dpo --workdir=runs/dpo --config.init=runs/sft

Meant for one GPU, or minutes on a CPU for a few thousand pairs. Without data of yours, it fetches
Anthropic's comparisons. The paper's summaries beat people's 61% of the time.
Departure: AdamW with a cosine, in place of RMSprop at a constant rate.
"""

from lm_zoo.config import Config
from lm_zoo.configs.align._family import HARMLESS, align


def get_config() -> Config:
    return align("dpo", "runs/sft", HARMLESS, 2e-5)
