"""The first weights of a run that starts from another model."""

import functools
import logging
from typing import Any

import jax.numpy as jnp

from lm_zoo.config import Config
from lm_zoo.evaluation.config import LABELLED
from lm_zoo.models.build import build_module, parameter_shapes, with_scan
from lm_zoo.models.names import Arrays, flatten, unflatten
from lm_zoo.training import origin
from lm_zoo.training.trainer import Trainer

log = logging.getLogger(__name__)


def weights_from_init(config: Config, trainer: Trainer, shapes: Any) -> Any:
    """Heads that `init` lacks start afresh, as do the rows of any new tokens."""
    source, where = origin.open_model(config.init or ""), trainer.placement.place
    ours, theirs = config.model, source.config().model
    own_shapes = parameter_shapes(with_scan(build_module(theirs, "float32"), False))
    weights: Arrays = source.arrays(flatten(own_shapes), where)
    is_same_task = all(
        getattr(theirs, x) == getattr(ours, x) for x in ("task_head", "labels", "task_width")
    )
    kept = shapes.keys() & own_shapes.keys() - {"task_head" * (not is_same_task)}
    weights = {name: x for name, x in weights.items() if name.partition(".")[0] in kept}
    first, added = functools.cache(trainer.first_params), ours.vocab_size - theirs.vocab_size
    if new := sorted(shapes.keys() - kept):
        log.info("These are not from %s, and start afresh: %s", source.name, ", ".join(new))
        weights |= flatten({name: first()[name] for name in new})
    for name, axis in {"token_embedding": 0, "head": 1}.items() if added else ():
        if name in weights:  # where the model writes, a random row could outbid every other
            rows = weights[name].mean(axis, keepdims=True).repeat(added, axis)
            rows = first()[name][-added:] if config.objective in LABELLED else rows
            weights[name] = jnp.concatenate([weights[name], rows], axis)
    return unflatten(weights, shapes, source.name, where)
