"""Tiny runs of each stage. As a config file, it is PPO with a function for its reward."""

import lm_zoo

TINY = {"steps": 8, "batch_size": 8, "seq_len": 64, "dtype": "float32", "log_every": 1}
TINY |= {"optimizer.learning_rate": 1e-3, "evaluations": 1}
PPO = {"ppo.reward": "letters", "ppo.max_tokens": 8, "ppo.minibatches": 2, "ppo.passes": 2}
PPO |= {"ppo.pretraining_tokens": 8}


@lm_zoo.register("reward", "letters")
def count_letters(prompts, answers):
    return [len(set(answer)) / 8 for answer in answers]


def stage(name, init, data, changes=None):
    given = {"init": init, "data.train": data, **TINY, **(PPO if name == "ppo" else {})}
    return lm_zoo.load_config(f"align/{name}", given | (changes or {}))


def get_config():
    return stage("ppo", None, "")
