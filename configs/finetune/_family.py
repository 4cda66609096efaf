"""What the fine-tuning configs share: BERT's recipe, on whichever backbone `init` names."""

from lm_zoo.config import Config
from lm_zoo.configs.bart._family import bart
from lm_zoo.configs.bert._family import bert
from lm_zoo.data.config import DataConfig
from lm_zoo.training.config import OptimizerConfig

BERT, BERT_CASED = "hf:google-bert/bert-base-uncased", "hf:google-bert/bert-base-cased"
GLUE = "hf://datasets/nyu-mll/glue"


def finetune(objective: str, data: DataConfig, init: str = BERT) -> Config:
    """`batch_size` counts examples, which are packed into rows. The shape is `init`'s."""
    backbone = bart("base") if objective == "translation" else bert("base")
    return Config(
        year=backbone.year,
        init=init,
        model=backbone.model,
        objective=objective,
        data=data,
        optimizer=OptimizerConfig(
            learning_rate=3e-5,
            beta2=0.999,
            epsilon=1e-6,
            weight_decay=0.01,
            schedule="linear",
            warmup_fraction=0.1,
            final_rate_scale=0.0,
        ),
        epochs=3,
        batch_size=32,
        seq_len=512,
        eval_every=0,
        evaluations=3,
        checkpoint_every=0,
        keep_checkpoints=2,
    )


def on_glue(task: str, names: list[str]) -> DataConfig:
    valid = "validation_matched" if task == "mnli" else "validation"
    files = (f"{GLUE}/{task}/{split}-*.parquet" for split in ("train", valid))
    return DataConfig(train=next(files), valid=next(files), names=names)
