"""PPO at a size for a CPU: a GPT-2 learns to continue the first words of a review kindly.

    scripts/run train --config=align/sentiment --workdir=runs/sentiment \\
      --config.ppo.reward=runs/sst2 --config.ppo.label=1

Meant for a quarter of an hour on a CPU. The reward is a classifier, such as finetune/classify makes
of SST-2. Ziegler et al. (2019) set the task.
"""

from lm_zoo.config import Config
from lm_zoo.configs.align._family import align
from lm_zoo.configs.finetune._family import GLUE


def get_config() -> Config:
    config = align("ppo", "hf:distilbert/distilgpt2", f"{GLUE}/sst2/train-*.parquet", 5e-5)
    ppo = config.ppo
    ppo.reward, ppo.label, ppo.prompt_words, ppo.max_tokens = "runs/sst2", "1", 3, 16
    ppo.minibatches, ppo.kl_weight, ppo.pretraining_tokens = 2, 0.015, 16
    config.optimizer.schedule, config.seq_len = "linear", 24
    config.steps, config.batch_size, config.eval_tokens, config.log_every = 200, 32, 128 * 24, 2
    return config
