"""What a sweep learns from its text before it trains: repeats, and which losses compare."""

import copy
import dataclasses
import logging
from collections.abc import Sequence
from typing import Any

from lm_zoo import hosts
from lm_zoo.config import Config
from lm_zoo.data.cache import Share
from lm_zoo.data.corpus import Corpus
from lm_zoo.data.sources import digest
from lm_zoo.models.build import build_module
from lm_zoo.objectives.build import build_objective
from lm_zoo.sweeps.runs import Run
from lm_zoo.sweeps.table import GRID, Row, SweepFolder
from lm_zoo.training.preparation import open_text
from lm_zoo.training.run import count_epochs, inherit
from lm_zoo.training.workdir import Workdir

log = logging.getLogger(__name__)


class Texts:
    """Each text and tokenizer is opened once, however many runs share it."""

    def __init__(self) -> None:
        self._opened: dict[str, tuple[dict[str, str], Corpus, Config]] = {}

    def fit_vocabulary(self, config: Config) -> None:
        config.fit_vocabulary(self._open(config)[1].tokenizer.vocab_size)

    def has_fewer_tokens(self, config: Config) -> bool:
        """A tokenizer may learn fewer than it was allowed, and so shrink the models."""
        return self._open(config)[1].tokenizer.vocab_size < config.model.vocab_size

    def describe(
        self, runs: Sequence[Run], folder: SweepFolder | None
    ) -> tuple[dict[str, Row], dict[str, Any]]:
        """Each run's further columns, and what identifies each idea's text. Settles epochs, too."""
        facts, digests = dict[str, Row](), {}
        for run in runs:
            config, (keys, corpus) = run.config, self._open(run.config)
            epochs = 1.0
            if config.model.kind != "ngram":
                module = build_module(config.model, "float32")
                objective = build_objective(config, module, corpus.tokenizer)
                config.fit_duration(sum(map(objective.rows_per_epoch, corpus.sources)), 0)
                epochs = max(count_epochs(objective, corpus))
            if folder:
                _require_same_run(config, Workdir(folder.path / run.name), keys)
            predicts = "next_token" if config.objective == "truncated" else config.objective
            task = (predicts, config.masking, config.noise, config.eval_tokens)
            facts[run.name] = {
                "epochs": epochs,
                "valid_set": "v" + digest(corpus.valid.folder.name, task)[:8],
            }
            idea = (str(x) for k, x in run.labels.items() if k == "variant" or k.startswith(GRID))
            digests[f"the digest of the text of {', '.join(idea)}"] = digest(keys)[:12]
        if not any(run.config.reads_examples or run.config.sweep.charts for run in runs):
            _state_repeats([row["epochs"] for row in facts.values()])
        return facts, digests

    def _open(self, config: Config) -> tuple[dict[str, str], Corpus]:
        recipe = repr((config.data, config.tokenizer, config.init))
        if config.reads_examples:  # its examples are framed and packed for this run
            framing = (
                config.objective,
                config.seq_len,
                config.batch_size,
                config.model.both_orders,
                config.chat_template,
                config.ppo,
            )
            recipe += repr((framing, dataclasses.replace(config.finetune, rows=[], pairs=None)))
        if recipe not in self._opened:
            with hosts.together():
                text = open_text(config)
                tokenizer = text.tokenizer()
                text.build(tokenizer, Share(hosts.index(), hosts.count()))
            self._opened[recipe] = text.keys, text.corpus(tokenizer), config
        keys, corpus, first = self._opened[recipe]
        if config.reads_examples:
            config.model.labels, config.finetune = first.model.labels, copy.copy(first.finetune)
        return keys, corpus


def _state_repeats(epochs: list[float]) -> None:
    if repeating := sum(x > 1.005 for x in epochs):
        log.warning(
            "%d of %d runs repeat data, going through it up to %.2f times; the laws assume once",
            *(repeating, len(epochs), max(epochs)),
        )
    else:
        log.info("No run repeats data: the longest takes %.0f%% of it", 100 * max(epochs))


def _require_same_run(config: Config, workdir: Workdir, keys: dict[str, str]) -> None:
    """A finished run is skipped, so `train` would never look."""
    if workdir.record():
        config = copy.deepcopy(config)
        if config.model.kind != "ngram":
            inherit(config, workdir)
        workdir.require_same_experiment(config, keys)
