"""`train`: an n-gram model is counted, and every other takes steps."""

import logging
import os
from typing import TYPE_CHECKING

from lm_zoo.configs import ConfigLike, load_config
from lm_zoo.training.metrics import Line
from lm_zoo.training.workdir import Workdir
from lm_zoo.unread import unread_overrides

if TYPE_CHECKING:
    from lm_zoo.training.run import Fork
    from lm_zoo.training.stopping import Stop

log = logging.getLogger(__name__)


def train(config: ConfigLike, workdir: str | os.PathLike[str]) -> Line:
    """Trains to the end, resuming if `workdir` holds this run, and gives the last metrics."""
    config = load_config(config)
    if unread := unread_overrides(config):
        log.warning("This run has no use for %s", ", ".join(unread))
    return train_in(config, Workdir(workdir))


def train_in(
    config: ConfigLike, folder: Workdir, fork: "Fork | None" = None, stop: "Stop | None" = None
) -> Line:
    config = load_config(config)
    if config.model.kind == "ngram":
        from lm_zoo.training.counted_run import count_run

        return count_run(config, folder)
    from lm_zoo.training.run import train_run

    return train_run(config, folder, fork, stop)
