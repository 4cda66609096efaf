"""InstructGPT's third stage: PPO raises a reward, and stays near the model that it starts from.

    scripts/run train --config=align/ppo --workdir=runs/ppo --config.init=runs/sft \\
      --config.ppo.reward=runs/reward

Meant for one GPU. --config.ppo.pretraining=TEXT makes it PPO-ptx. Without prompts of yours, it
fetches Anthropic's. The paper's raters prefer its 1.3B model to GPT-3 at 175B.
Departures: a value head in place of a second network, and no running mean of the weights.
"""

from lm_zoo.config import Config
from lm_zoo.configs.align._family import HARMLESS, align


def get_config() -> Config:
    config = align("ppo", "runs/sft", HARMLESS, 1e-5)
    config.ppo.reward, config.optimizer.schedule = "runs/reward", "constant"
    config.batch_size, config.eval_tokens, config.evaluations = 64, 256 * 512, 4
    return config
