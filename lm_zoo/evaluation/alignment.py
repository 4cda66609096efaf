"""How well a model ranks answers, and how it answers held-out instructions."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lm_zoo.data.dialogues import Exchange
from lm_zoo.evaluation import metrics
from lm_zoo.evaluation.config import EvalConfig
from lm_zoo.evaluation.likelihood import batch_tokens
from lm_zoo.evaluation.own_loss import own_loss
from lm_zoo.models import hooks
from lm_zoo.objectives.build import build_objective
from lm_zoo.objectives.packed_views import pack_to_score
from lm_zoo.objectives.sft import SFT
from lm_zoo.objectives.turns import chat_format, fit_prompts, fitting, frame_exchanges

if TYPE_CHECKING:
    from lm_zoo.language_model import LanguageModel


Result = dict[str, Any]
ANSWER_TOKENS = 256


class Ranker:
    """A reward model's rewards; or, given DPO's `reference`, those that it implies."""

    def __init__(self, model: "LanguageModel", jit: Any, reference: Any = None) -> None:
        self.model, self.reference = model, reference
        self.chat = chat_format(model.config, model.tokenizer)
        objective: Any = build_objective(model.config, model.module, model.tokenizer)
        self.objective = objective
        self._scores = jit(lambda *inputs: hooks.active().whole(objective.scores(*inputs)))

    def rewards(self, exchanges: Sequence[Exchange]) -> list[list[float]]:
        """Of each exchange's answers."""
        return self._rewards_and_cuts(exchanges)[0]

    def _rewards_and_cuts(self, exchanges: Sequence[Exchange]) -> tuple[list[list[float]], int]:
        framed = frame_exchanges(exchanges, self.chat, self.model.config.seq_len, "the data", True)
        packed = pack_to_score(exchanges, framed, batch_tokens())

        def scores(params: Any) -> list[list[float]]:
            return self.objective.score_all(*packed, functools.partial(self._scores, params))

        if self.reference is None:
            return scores(self.model.params), framed.cut
        pairs = zip(scores(self.model.params), scores(self.reference), strict=True)
        return [self.objective.rewards(*map(np.array, pair)).tolist() for pair in pairs], framed.cut

    def score(self, exchanges: Sequence[Exchange]) -> Result:
        """A tie is half right. Pairs that open alike count as one draw in the interval."""
        exchanges = fitting(exchanges, self.chat, "the data")
        rewards, cut = self._rewards_and_cuts(exchanges)
        margins, shorter, openings = [], [], []
        for exchange, own in zip(exchanges, rewards, strict=True):
            for better, worse in exchange.wins:
                margins.append(own[better] - own[worse])
                shorter.append(len(exchange.answers[worse]) - len(exchange.answers[better]))
                openings.append(exchange.opening)
        right = (1 + np.sign(margins)) / 2
        accuracy, error = right.mean(), metrics.clustered_error(right, openings)
        return {
            "accuracy": float(accuracy),
            "accuracy_stderr": error,
            "accuracy_low": float(max(0, accuracy - 1.96 * error)),
            "accuracy_high": float(min(1, accuracy + 1.96 * error)),
            "shorter_wins": float((1 + np.sign(shorter).mean()) / 2),
            "loss": float(np.logaddexp(0, -np.array(margins)).mean()),
            "examples": len(margins),
            "cut": cut,
            "items": [{"rewards": own} for own in rewards],
        }


def score_answers(
    model: "LanguageModel", jit: Any, exchanges: Sequence[Exchange], options: EvalConfig
) -> Result:
    """The loss on the given answers, and how many of the model's own end by themselves."""
    config, writer = model.config, model.writer
    chat = chat_format(config, model.tokenizer)
    exchanges = fitting(exchanges, chat, "the data")
    framed = frame_exchanges(exchanges, chat, config.seq_len, "the data", False)
    views, rows = pack_to_score(exchanges, framed, batch_tokens())
    found = own_loss(SFT(config, model.module, model.tokenizer), model.params, views, rows, jit)

    limit = min(ANSWER_TOKENS, config.model.context // 2)
    prompts = [chat.prompt(exchange.prompt) for exchange in exchanges]
    prompts = fit_prompts(prompts, config.model.context - limit, "the data")
    drawing: Result = {
        "seed": options.seed,
        "temperature": options.temperature,
        "end_ids": chat.end_ids,
    }
    new = writer.write(prompts, batch_size=options.batch_size or 16, max_tokens=limit, **drawing)
    return {
        "loss": found["loss"],
        **metrics.mean_and_error("ended", [len(ids) < limit for ids in new]),
        "max_tokens": limit,
        "length": float(np.mean(list(map(len, new)))),
        "examples": len(exchanges),
        "cut": framed.cut,
        "items": [
            {"prompt": exchange.prompt[-1].content, "answer": writer.decode(prompt, ids)}
            for exchange, prompt, ids in zip(exchanges, prompts, new, strict=True)
        ],
    }
