"""What to score a model on. These are `eval`'s flags, and the entries of a run's `tasks`."""

import dataclasses
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from lm_zoo import fields
from lm_zoo.data.config import DataConfig
from lm_zoo.errors import require, suggestion
from lm_zoo.models.config import ModelConfig

if TYPE_CHECKING:
    from lm_zoo.config import Config

IN_CONTEXT = (
    *("lambada", "hellaswag", "piqa", "winogrande", "arithmetic", "words"),
    *("multiple_choice", "exact_match"),
)
LABELLED = ("classify", "choose", "tag", "qa")
ALIGNING = ("sft", "reward", "dpo", "ppo")  # objectives, whose tasks are the next
ON_DIALOGUES = {"answer": "sft", "preference": "reward"}  # and whose files each reads
REWRITING = ("translate", "summarize")
ON_WORDS = ("analogy", "similarity")
TASKS = (
    *("perplexity", "loss", "gradients"),
    *(*IN_CONTEXT, *LABELLED, *REWRITING, *ON_WORDS, *ON_DIALOGUES),
)
_RISING = "accuracy(_per_token|_per_character|_unconditional)?|f1|matthews|spearman|pearson"
_RISING += "|precision|recall|exact_match|bleu|rouge[12L]|reward|ended"
SCORES = f"{_RISING}|loss|perplexity|bits_per_byte"
_TAKEN_BY = {  # the other options suit every task
    **dict.fromkeys(("shots", "shots_from", "same_shots", "template"), IN_CONTEXT),
    "seed": (*IN_CONTEXT, "answer"),
    "temperature": ("answer",),
    **dict.fromkeys(("choices", "answer", "unconditional"), IN_CONTEXT),
    **dict.fromkeys(("stride", "mix", "mix_weight"), ("perplexity",)),
    "batch_size": ("perplexity", "loss", *REWRITING, "answer"),
    "items": (*IN_CONTEXT, *LABELLED, *REWRITING, *ON_DIALOGUES),
}


@dataclasses.dataclass(slots=True)
class EvalConfig:
    task: str
    data: str | list[str] | None = None  # None is the run's validation split
    limit: int | None = None  # the first so many documents or examples
    items: bool = False  # give each example's own result too
    stride: int | None = None
    batch_size: int | None = None
    mix: str | None = None  # an n-gram model, whose probabilities are averaged with the model's
    mix_weight: float = 0.5  # its share

    shots: int = 0
    shots_from: str | None = None  # None draws them from the other items of `data`
    same_shots: bool = False  # one draw for all items, which is read once; or else one each
    seed: int = 0
    temperature: float | None = None  # of a model's own answers; None is its own
    template: str | None = None
    choices: str = "choices"
    answer: str = "answer"
    unconditional: str | None = None  # a prompt, such as "Answer:", that choices are set against

    reading: DataConfig = dataclasses.field(default_factory=DataConfig)


def direction(score: str) -> int:
    """1 if more of it is better, and otherwise -1."""
    return 1 if re.search(f"({_RISING})$", score) else -1


def default_reading(task: str | None, trained_on: DataConfig) -> DataConfig:
    """An in-context task's file has nothing to do with the run's."""
    return DataConfig() if task in (*IN_CONTEXT, *ON_WORDS) else trained_on


def own_task(config: "Config") -> str:
    if config.objective in LABELLED:
        return config.objective
    if config.objective in ALIGNING:
        return "preference" if config.objective in ("reward", "dpo") else "answer"
    if config.model.kind == "vectors":
        return "analogy"
    return (
        "perplexity" if config.data.structure == "plain" and config.model.kind != "elmo" else "loss"
    )


def suits(task: str, model: ModelConfig) -> bool:
    """Whether a family of models has any member that can do the task."""
    if model.kind == "ngram":
        return task in ("perplexity", *IN_CONTEXT)
    if model.kind == "elmo":
        return task in ("loss", *LABELLED)
    if task in ON_DIALOGUES:
        return model.is_decoder
    return (task in ON_WORDS) == model.is_word_vectors


def eval_config(task: str, options: Mapping[str, Any], reading: DataConfig) -> EvalConfig:
    """An option that the task would ignore is refused."""
    require(task in TASKS, f"{task} is not a task; {suggestion(task, TASKS)}")
    config = EvalConfig(task, reading=dataclasses.replace(reading))
    defaults = fields.flatten(config)
    fields.assign(config, options)
    fields.check(config)
    for name, tasks in _TAKEN_BY.items():
        require(
            task in tasks or getattr(config, name) == defaults[name],
            f"--{name} applies only to --task={', '.join(tasks)}",
        )
    require(config.mix or "mix_weight" not in options, "--mix_weight needs --mix")
    require(config.limit != 0, "limit must be at least 1")
    return config
