"""From a config and a workdir to a running loop, whether new or resumed."""

import contextlib
import logging
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from lm_zoo import hardware, hosts
from lm_zoo.config import Config
from lm_zoo.configs import ConfigLike
from lm_zoo.data.cache import Share
from lm_zoo.data.corpus import Corpus
from lm_zoo.errors import UserError, require
from lm_zoo.models.build import build_module, choose_dtype, parameter_shapes
from lm_zoo.models.kernels import choose_kernel
from lm_zoo.objectives.build import build_objective
from lm_zoo.objectives.objective import Objective
from lm_zoo.storage import LOCK
from lm_zoo.training import checkpoints
from lm_zoo.training.init import weights_from_init
from lm_zoo.training.loop import Loop
from lm_zoo.training.metrics import Line, copy_metrics
from lm_zoo.training.placement import place
from lm_zoo.training.preparation import make_paths_absolute, open_text, settle
from lm_zoo.training.reference import same_reward, with_reference
from lm_zoo.training.stopping import Stop
from lm_zoo.training.trainer import Trainer
from lm_zoo.training.validation import Validation
from lm_zoo.training.workdir import Workdir

log = logging.getLogger(__name__)


class Fork(NamedTuple):
    """Another run, whose first `step` steps are exactly this one's."""

    trunk: Workdir
    step: int


def train_run(
    config: ConfigLike, folder: Workdir, fork: Fork | None = None, stop: Stop | None = None
) -> Line:
    with contextlib.ExitStack() as held, _naming_lack_of_memory():
        with hosts.together():
            config = settle(config, folder)
            place(config)  # a layout is refused before any text is read
            text, validation = open_text(config), Validation(config)
            make_paths_absolute(config)
            if hosts.is_leader():
                held.enter_context(folder.claim())
        with hosts.together():
            require(
                (folder.path / LOCK).exists(),
                f"host {hosts.index()} does not see {folder.path}; use a shared disk or gs://",
            )
            inherit(config, folder)
            folder.require_same_experiment(config, text.keys)  # before any long tokenizing
            tokenizer = folder.tokenizer() if folder.has_tokenizer() else text.tokenizer()
            config.fit_vocabulary(tokenizer.vocab_size)
            objective = build_objective(config, build_module(config.model, config.dtype), tokenizer)
            text.build(tokenizer, Share(hosts.index(), hosts.count()))
        with hosts.together():
            corpus = text.corpus(tokenizer)
            for source in corpus.sources:
                objective.check(Corpus(tokenizer, source, corpus.valid))
            shapes = parameter_shapes(objective.module)
            parameters = sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(shapes))
            config.fit_duration(sum(map(objective.rows_per_epoch, corpus.sources)), parameters)
            folder.require_same_experiment(config, text.keys)

        trainer = Trainer(config, objective, place(config))
        fork = None if checkpoints.saved_steps(folder.checkpoints) else fork
        step, elapsed_seconds = _start_or_resume(trainer, folder, fork, config, shapes)
        has_reference = config.objective in ("dpo", "ppo") and step < (config.steps or 0)
        reward = (
            same_reward(config, folder) if has_reference and config.objective == "ppo" else None
        )
        with hosts.together():
            if hosts.is_leader():
                folder.write(config, text.keys, tokenizer)
                if fork:
                    copy_metrics(fork.trunk.path, folder.path, step)
        _announce(config, corpus, trainer, parameters, step)
        if has_reference:

            def first_weights() -> Any:
                if not step:
                    return trainer.state.params
                return trainer.placement.replicate(weights_from_init(config, trainer, shapes))

            corpus = with_reference(trainer, corpus, folder, first_weights, reward)
        return Loop(config, trainer, corpus, validation, folder, step, elapsed_seconds).run(stop)


@contextlib.contextmanager
def _naming_lack_of_memory() -> Iterator[None]:
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:  # dispatch may raise either
        if "out of memory" not in str(error).lower():
            raise
        raise UserError(
            "the step does not fit in the device's memory; lower --config.micro_batch_size, or set "
            "--config.model.remat=true or --config.parallel.fsdp=0, or for PPO lower "
            "--config.ppo.drawn_at_once; this workdir accepts any"
        ) from error


def inherit(config: Config, folder: Workdir) -> None:
    """A resumed run keeps its precision and milestones."""
    saved = folder.config() if folder.record() else None
    if saved:
        config.dtype = saved.dtype if config.dtype == "auto" else config.dtype
        config.milestones = sorted({*config.milestones, *saved.milestones})
    config.dtype = choose_dtype(config.dtype)


def _start_or_resume(
    trainer: Trainer, folder: Workdir, fork: Fork | None, config: Config, shapes: Any
) -> tuple[int, float]:
    """The steps and seconds already spent."""
    source = fork.trunk if fork else folder
    steps = [n for n in checkpoints.saved_steps(source.checkpoints) if not fork or n <= fork.step]
    if steps:
        items, progress = checkpoints.restore_newest(
            source.checkpoints,
            steps,
            checkpoints.ITEMS,
            trainer.placement.place,
            set_aside=not fork,
        )
        trainer.restore(items, source.name)
        return progress["step"], progress["elapsed_seconds"]
    trainer.start(weights_from_init(config, trainer, shapes) if config.init else None)
    return 0, 0.0


def count_epochs(objective: Objective, corpus: Corpus) -> list[float]:
    """How many times the run goes through each source."""
    config = objective.config
    shares = np.divide(config.data.weights or [1], sum(config.data.weights or [1]))
    rows = [objective.rows_per_epoch(source) for source in corpus.sources]
    taken = config.timeline().tokens(config.steps or 0) / config.step_shape[1]
    return (shares * taken / rows).tolist()


def _announce(config: Config, corpus: Corpus, trainer: Trainer, parameters: int, step: int) -> None:
    model, steps = config.model, config.steps or 0
    if jax.default_backend() == "cpu" and (extra := hardware.accelerator()):
        log.warning(
            "This machine has a %s, but the run is on the CPU. To use it, install the package's "
            "`%s` extra and leave JAX_PLATFORMS unset.",
            *({"cuda": "GPU", "tpu": "TPU"}[extra], extra),
        )
    if step >= steps:
        log.info("This run has finished, at step %d", step)
        return
    kernel, why = choose_kernel(
        config.dtype, config.step_shape[1], model.head_size, model.attention_dropout or 0.0
    )
    attention = f"{kernel} ({why})" if model.attention == "standard" else model.attention
    tokens, devices = config.timeline().tokens(steps), trainer.placement.devices
    epochs = " and ".join(f"{x:.2f}" for x in count_epochs(trainer.objective, corpus))
    sizes = " and ".join(f"{len(source):,}" for source in corpus.sources)
    log.info(f"Model: {parameters:,} parameters, vocabulary {model.vocab_size:,}")
    valid = f"{len(corpus.valid):,} for validation"
    valid = valid if config.data.validates else "none held out, so valid_loss is a training loss"
    log.info(f"Data: {sizes} training tokens, {valid}")
    log.info(f"Run: {steps:,} steps, {tokens:,} tokens, {epochs} epochs")
    log.info(f"Devices: {len(devices)} x {devices[0].device_kind}, {config.dtype}")
    if len(devices) > 1:
        log.info(f"Layout: {trainer.placement.describe()}, in {hosts.count()} process(es)")
    if model.is_transformer:
        log.info(f"Attention: {attention}")
    if config.init:
        log.info("The shape, the first weights and the tokenizer are those of %s", config.init)
    if step:
        log.info("Resuming after step %d", step)
