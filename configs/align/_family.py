"""What the stages of InstructGPT share. The rates are for a model of GPT-2's size."""

from lm_zoo.config import Config
from lm_zoo.configs.gpt2._family import gpt2
from lm_zoo.data.config import DataConfig
from lm_zoo.training.config import OptimizerConfig

DOLLY = "hf://datasets/databricks/databricks-dolly-15k/*.jsonl"
HARMLESS = "hf://datasets/Anthropic/hh-rlhf/harmless-base/train.jsonl.gz"


def align(objective: str, init: str, train: str, learning_rate: float) -> Config:
    """`batch_size` counts prompts. The shape is `init`'s."""
    model = gpt2("small").model
    model.dropout, model.context = 0.0, 0
    return Config(
        year=2023 if objective == "dpo" else 2022,
        init=init,
        model=model,
        objective=objective,
        data=DataConfig(train=train),
        optimizer=OptimizerConfig(
            learning_rate=learning_rate, weight_decay=0.0, warmup_fraction=0.05
        ),
        epochs=1,
        batch_size=16,
        seq_len=512 if objective == "ppo" else 2048,  # at most; rows are as long as they need be
        eval_every=0,
        checkpoint_every=0,
        keep_checkpoints=2,
    )
