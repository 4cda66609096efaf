"""What PPO's answers are scored by: a reward model, a classifier or a registered function."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lm_zoo import registry
from lm_zoo.config import Config
from lm_zoo.data.chat import Message
from lm_zoo.data.dialogues import Exchange
from lm_zoo.data.sources import digest
from lm_zoo.errors import UserError, require
from lm_zoo.models.names import flatten, on_host
from lm_zoo.objectives.framing import find_label
from lm_zoo.training.checksums import checksums

Prompt = tuple[Message, ...]


class Reward(NamedTuple):
    function: Callable[[Sequence[Prompt], Sequence[str]], Any]
    digest: str  # so that a resumed run notices another

    def __call__(self, prompts: Sequence[Prompt], answers: Sequence[str]) -> np.ndarray:
        found = self.function(prompts, answers)
        try:
            rewards = np.asarray(found, np.float32).reshape(len(answers))
        except (TypeError, ValueError):
            rewards = np.array(np.nan)
        require(
            np.isfinite(rewards).all(),
            f"ppo.reward must give a finite number for each of {len(answers)} answers, "
            f"not {str(found)[:100]}",
        )
        return rewards


def open_reward(config: Config) -> Reward:
    """A function gets each prompt's last message and its answer, as two lists of texts."""
    from lm_zoo.loading import load  # which is built on `training`

    name, label = config.ppo.reward, config.ppo.label
    if registry.has("reward", name):
        function = registry.lookup("reward", name)
        return Reward(lambda prompts, answers: function(_last(prompts), list(answers)), name)
    try:
        model = load(name, dtype=config.dtype, fsdp=config.parallel.fsdp)
    except UserError as error:
        raise UserError(f"ppo.reward is no registered function, and {error}") from None
    labels, is_ranking = model.config.model.labels, model.config.objective == "reward"
    require(
        model.config.model.task_head == "classify",
        f"ppo.reward ({name}) scores no text; train one by align/reward or finetune/classify",
    )
    number = find_label(label or "", labels)
    require(
        number is not None if labels else not label,
        f"set ppo.label to the label whose probability is the reward, one of {labels or [None]}",
    )

    def score(prompts: Sequence[Prompt], answers: Sequence[str]) -> Any:
        if is_ranking:
            exchanges = [Exchange(x, (y.strip(),)) for x, y in zip(prompts, answers, strict=True)]
            return model.ranker.rewards(exchanges)
        if model.config.finetune.pairs:
            found = model.predict(_last(prompts), answers)
        elif config.chat_template:
            found = model.predict(answers)
        else:
            found = model.predict([x + y for x, y in zip(_last(prompts), answers, strict=True)])
        return [x["probabilities"][labels[number]] if labels else x["value"] for x in found]

    weights = model.origin.arrays(flatten(model.params), on_host)
    return Reward(score, digest(sorted(checksums(weights).items())))


def _last(prompts: Sequence[Prompt]) -> list[str]:
    return [prompt[-1].content for prompt in prompts]
