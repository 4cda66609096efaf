"""A config's real step, traced and compiled from shapes alone: no weight or text is loaded."""

import copy
from typing import Any

import jax

from lm_zoo.config import Config
from lm_zoo.data.batches import Batch
from lm_zoo.data.builtin import library_folder
from lm_zoo.data.config import (
    BUILTIN_PAIRS,
    BUILTIN_TEXT,
    TOKENIZER_KINDS,
    DataConfig,
    TokenizerConfig,
)
from lm_zoo.errors import require
from lm_zoo.models.build import build_module, choose_dtype
from lm_zoo.models.config import FROZEN_BACKBONES
from lm_zoo.objectives.build import build_objective
from lm_zoo.objectives.objective import Objective
from lm_zoo.training.placement import place
from lm_zoo.training.preparation import prepare
from lm_zoo.training.trainer import Trainer


def count_devices(wanted: int | None) -> int:
    require(
        wanted in (None, jax.device_count()),
        f"--compile needs the {wanted} chips here, and this machine has {jax.device_count()}",
    )
    return jax.device_count()


def abstract_step(config: Config) -> tuple[Any, tuple[Any, ...]]:
    """The step and its arguments."""
    objective, row = objective_and_row(config, config.seq_len)
    trainer = Trainer(objective.config, objective, place(config))
    return trainer.train_step, trainer.abstract_arguments(row)


def objective_and_row(config: Config, seq_len: int) -> tuple[Objective, Batch]:
    """The objective makes a row of built-in text, for its shapes."""
    require(config.model.kind != "ngram", "an n-gram model is counted, and has no step to compile")
    config = copy.copy(config)
    config.steps, config.dtype = 1000, choose_dtype(config.dtype)
    corpus: Any = prepare(_stand_in(config), mend=False)
    objective = build_objective(config, build_module(config.model, config.dtype), corpus.tokenizer)
    return objective, objective.sample_row(corpus.train, seq_len)


def compiled_bytes(config: Config) -> int:
    step, arguments = abstract_step(config)
    return held_bytes(step.lower(*arguments).compile())


def held_bytes(compiled: Any) -> int:
    """On each device."""
    memory = compiled.memory_analysis()
    passed = memory.argument_size_in_bytes + memory.output_size_in_bytes
    return passed - memory.alias_size_in_bytes + memory.temp_size_in_bytes


def _stand_in(config: Config) -> Config:
    if config.model.kind in FROZEN_BACKBONES:
        data = DataConfig(train=str(library_folder() / "argparse.py"))
        return Config(data=data, tokenizer=TokenizerConfig("words"), steps=1)
    data = DataConfig(train=BUILTIN_TEXT, sentences=config.data.sentences)
    if config.data.target:
        data = DataConfig(train=BUILTIN_PAIRS, source="source", target="target")
    tokenizer = TokenizerConfig(
        TOKENIZER_KINDS.get(config.objective, "bpe"), 1024, sample_bytes=10**6
    )
    return Config(data=data, tokenizer=tokenizer, steps=1)
