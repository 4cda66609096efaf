"""A run's evaluations: its own loss or score, its further tasks, and which step was best."""

import copy
import logging
import re
from typing import Any

from lm_zoo.config import Config
from lm_zoo.data.corpus import Corpus
from lm_zoo.errors import UserError, require
from lm_zoo.evaluation.config import (
    IN_CONTEXT,
    LABELLED,
    REWRITING,
    SCORES,
    default_reading,
    direction,
    eval_config,
    suits,
)
from lm_zoo.models.config import TRANSLATORS
from lm_zoo.training.metrics import Line, best_step
from lm_zoo.training.trainer import Trainer

log = logging.getLogger(__name__)

_ON_OWN_TEXT = ("perplexity", "loss", "gradients")  # which can read a held-out slice
_OWN_SCORES = {"classify": "accuracy", "choose": "accuracy", "tag": "f1", "qa": "f1"}


class Validation:
    """It reads every task's examples at once, so that a mistake shows before the first step."""

    def __init__(self, config: Config) -> None:
        self.config, self.tasks = config, {}
        self.best: Line = {}
        for name, options in config.tasks.items():
            from lm_zoo.evaluation.tasks import open_task

            options = {"data": config.data.valid, **options}
            task = options.pop("task", name)
            try:
                has_own = (
                    task in _ON_OWN_TEXT and config.data.validates and not config.reads_examples
                )
                require(options["data"] or has_own, "it needs its data")
                chosen = eval_config(task, options, default_reading(task, config.data))
                require(_suits(task, config), f"this run's model cannot do {task}")
                self.tasks[name] = open_task(chosen)
            except UserError as error:
                raise UserError(f"in the task {name} of `tasks`: {error}") from None
        prefixes = "|".join(["", *(re.escape(f"{name}_") for name in config.tasks)])
        require(
            config.best_by is None or re.fullmatch(f"({prefixes})({SCORES})", config.best_by),
            f"best_by ({config.best_by}) must be a score, such as loss, f1 or TASK_accuracy",
        )

    def resume(self, lines: list[Line]) -> None:
        best = best_step(lines)
        self.best = next((line for line in lines if line["step"] == best), {})

    def scores(self, trainer: Trainer, corpus: Corpus) -> Line:
        is_labelled = self.config.objective in LABELLED
        found = {} if is_labelled else trainer.validate(corpus.valid)
        if is_labelled or self.tasks:
            model = self._model(trainer, corpus)
            if is_labelled:
                examples: Any = corpus.valid
                found |= _numbers("valid", model.predictor().score(examples.examples))
            for name, score in self.tasks.items():
                found |= _numbers(f"valid_{name}", score(model))
        return found

    def rank(self, line: Line) -> Line:
        """The line's score, and the best step so far, if the run keeps its best."""
        name = self.config.best_by
        if name is None and self.config.objective in LABELLED:
            name = "spearman" if "valid_spearman" in line else _OWN_SCORES[self.config.objective]
        name = name or ("reward" if self.config.objective == "ppo" else None)
        if name is None:
            return {}
        if f"valid_{name}" not in line:  # to stop now would lose the steps so far
            log.warning("This run has no score %s, so its best step is by loss", name)
            name = "loss"
        key, sign = f"valid_{name}", direction(name)
        if key not in self.best or sign * line[key] > sign * self.best[key]:
            self.best = dict(line)
        return {"valid_score": line[key], "best_step": self.best["step"]}

    def _model(self, trainer: Trainer, corpus: Corpus) -> Any:
        from lm_zoo.language_model import LanguageModel
        from lm_zoo.word_vectors import WordVectors

        mesh = getattr(trainer.placement, "mesh", None)
        module, params = trainer.unrolled(mesh)
        model = LanguageModel(module, params, copy.deepcopy(self.config), None, mesh)
        model.tokenizer = corpus.tokenizer
        return WordVectors.from_run(model) if self.config.model.is_word_vectors else model


def _suits(task: str, config: Config) -> bool:
    model = config.model
    if task == "preference":
        return config.objective == "reward"
    if task in LABELLED or model.task_head != "none":
        return task == model.task_head and config.objective != "reward"
    if task in REWRITING:
        return model.kind in TRANSLATORS
    if not suits(task, model) or (task == "gradients" and model.kind != "recurrent"):
        return False
    return task not in (*IN_CONTEXT, "perplexity") or config.data.structure == "plain"


def _numbers(prefix: str, scores: dict[str, Any]) -> Line:
    kept = {name: x for name, x in scores.items() if isinstance(x, float)}
    return {f"{prefix}_{name}": x for name, x in kept.items() if not name.endswith("_stderr")}
