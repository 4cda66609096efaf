"""The weights that DPO and PPO start from and are held near. The workdir keeps its own copy."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from lm_zoo.config import Config
from lm_zoo.data.corpus import Corpus
from lm_zoo.errors import UserError, require
from lm_zoo.models.build import parameter_shapes
from lm_zoo.models.names import Place, flatten, unflatten
from lm_zoo.training import checkpoints
from lm_zoo.training.rewards import Reward, open_reward
from lm_zoo.training.rollouts import Actor, Rollouts
from lm_zoo.training.trainer import Trainer
from lm_zoo.training.workdir import Workdir


def same_reward(config: Config, folder: Workdir) -> Reward:
    reward, notes = open_reward(config), checkpoints.read_notes(folder.reference / "0")
    require(
        notes is None or notes["progress"]["reward"] == reward.digest,
        f"ppo.reward is not the reward that {folder.path} began with; "
        "restore that, or choose another --workdir",
    )
    return reward


def with_reference(
    trainer: Trainer,
    corpus: Corpus,
    folder: Workdir,
    first_weights: Callable[[], Any],
    reward: Reward | None,
) -> Corpus:
    """For PPO, rollouts of the prompts; for DPO, the text with the reference's scores."""
    placement, splits = trainer.placement, list[Any]([corpus.train, corpus.valid])
    if not checkpoints.saved_steps(folder.reference):
        weights = first_weights()
        notes = {"reward": reward.digest} if reward else _score(trainer, splits, weights)
        with contextlib.closing(checkpoints.CheckpointWriter(folder.reference, 1, [])) as writer:
            writer.save(0, {"params": flatten(placement.to_save(weights))}, notes)
    weights, notes = read_reference(folder, trainer.objective.module, placement.place)
    if reward:
        actor = Actor(trainer, placement.replicate(weights), reward)
        train, valid = list[Any](Rollouts(actor, x, folder.path / "samples") for x in splits)
        return Corpus(corpus.tokenizer, train, valid)
    for views, scores in zip(splits, notes["scores"], strict=True):
        for unit, own in zip(views.framed.units, scores, strict=True):
            unit[:] = [view._replace(target=x) for view, x in zip(unit, own, strict=True)]
    return corpus


def read_reference(folder: Workdir, module: Any, place: Place) -> tuple[Any, dict[str, Any]]:
    try:
        items, notes = checkpoints.restore_newest(folder.reference, [0], ["params"], place)
    except UserError:
        raise UserError(
            f"{folder.reference} is damaged or missing; restore it from a backup, or delete it "
            "and run `train` again, which copies it from the run's init"
        ) from None
    return unflatten(items["params"], parameter_shapes(module), folder.name, place), notes


def _score(trainer: Trainer, splits: list[Any], weights: Any) -> dict[str, Any]:
    objective: Any = trainer.objective
    scores = functools.partial(trainer.placement.by_rows(objective.scores), weights)
    rows = trainer.placement.batch_size
    return {"scores": [objective.score_all(views, rows, scores) for views in splits]}
