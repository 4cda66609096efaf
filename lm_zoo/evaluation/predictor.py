"""What a fine-tuned head says of each example, in order, and how well that scores."""

import collections
import copy
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import flax.linen as nn
import numpy as np
from scipy.special import softmax

from lm_zoo.config import Config
from lm_zoo.data.batches import Batch
from lm_zoo.data.example import Example, as_number
from lm_zoo.data.tagged import entities
from lm_zoo.data.tokenizer import Tokenizer
from lm_zoo.errors import DivergedError
from lm_zoo.evaluation import metrics
from lm_zoo.evaluation.likelihood import batch_tokens
from lm_zoo.models import hooks
from lm_zoo.objectives.build import build_objective
from lm_zoo.objectives.framing import Framer, View
from lm_zoo.objectives.packed_views import pack_to_score
from lm_zoo.progress import progress_bar

Result = dict[str, Any]
Read = list[tuple[View, np.ndarray]]  # an example's views, each with its logits


def best_tags(logits_WC: np.ndarray, labels: Sequence[str]) -> list[int]:
    """Viterbi's search for the best sequence in which I-X only ever follows B-X or I-X."""
    barriers_CC = _barriers(tuple(labels))
    best_C, choices = logits_WC[0] + barriers_CC[-1], []
    for logits_C in logits_WC[1:]:
        paths_CC = best_C[:, None] + barriers_CC[:-1]
        choices.append(paths_CC.argmax(0))
        best_C = paths_CC.max(0) + logits_C
    numbers = [int(best_C.argmax())]
    for choice_C in reversed(choices):
        numbers.append(int(choice_C[numbers[-1]]))
    return numbers[::-1]


@functools.lru_cache(maxsize=1)
def _barriers(labels: tuple[str, ...]) -> np.ndarray:
    """From each label, and last from a sentence's start, to each label."""
    barred = [[y[:2] == "I-" and x[1:] != y[1:] for y in labels] for x in (*labels, "")]
    return np.where(barred, -np.inf, 0)


class Predictor:
    def __init__(
        self, module: nn.Module, params: Any, tokenizer: Tokenizer, config: Config, jit: Any
    ) -> None:
        self.config, self.params = copy.deepcopy(config), params
        self.config.finetune.lm_weight = 0.0
        self.task, self.labels = config.model.task_head, config.model.labels
        self.framer, objective = (
            Framer(config, tokenizer),
            build_objective(self.config, module, tokenizer),
        )
        self.objective: Any = objective

        def read(params: Any, batch: Batch) -> Any:
            logits, sums = self.objective.logits_and_sums(params, batch, None)
            return hooks.active().whole(logits), sums["task"], objective.weights(batch)["task"]

        self._compiled = jit(read)

    def predict(self, examples: Sequence[Example]) -> list[Result]:
        return self._predict(examples)[0]

    def score(self, examples: Sequence[Example]) -> Result:
        predictions, loss, cut = self._predict(examples)
        right = [example.label for example in examples]
        if self.task == "qa":
            pairs = zip(examples, predictions, strict=True)
            each = [metrics.answer_scores(x.second or "", x.label, y["answer"]) for x, y in pairs]
            found = dict(zip(("exact_match", "f1"), np.mean(each, 0).tolist(), strict=True))
        elif self.task == "tag":
            right = [[self.labels[self.framer.label_number(tag)] for tag in tags] for tags in right]
            found = metrics.entity_scores(right, [x["tags"] for x in predictions])
        elif self.task == "choose":
            found = metrics.mean_and_error(
                "accuracy", np.equal(right, [x["choice"] for x in predictions]).tolist()
            )
        elif self.labels:
            chosen = [self.labels.index(x["label"]) for x in predictions]
            found = metrics.classification(
                list(map(self.framer.label_number, right)), chosen, len(self.labels)
            )
            found["f1_of"] = self.labels[1] if len(self.labels) == 2 else "each label, averaged"
        else:
            found = metrics.correlation(
                [as_number(x) or 0.0 for x in right], [x["value"] for x in predictions]
            )
        return found | {"loss": loss, "examples": len(examples), "cut": cut, "items": predictions}

    def _predict(self, examples: Sequence[Example]) -> tuple[list[Result], float, int]:
        framed = self.framer.frame(examples, "the data")
        packed, rows = pack_to_score(examples, framed, batch_tokens())
        units, totals = dict[int, Read](), np.zeros(2)
        with progress_bar("Predicting", len(packed.rows)) as report:
            for number, batch in enumerate(self.objective.valid_batches(packed, rows)):
                logits, *sums = map(np.asarray, self._compiled(self.params, batch))
                totals += sums
                for row, own in zip(packed.rows[number * rows :], logits, strict=False):
                    units |= dict(self._split([(n, framed.units[n]) for n in row.tolist()], own))
                report((number + 1) * rows, "rows")
        if not np.isfinite(totals).all():
            raise DivergedError(
                f"the loss is {totals[0]}; lower the rate, or choose an earlier step"
            )
        reads = collections.defaultdict[int, Read](list)
        for number, owner in enumerate(framed.owners):
            reads[owner] += units[number]
        decode = {"tag": self._tags, "qa": self._span}.get(self.task, self._label)
        return (
            [decode(x, reads[n]) for n, x in enumerate(examples)],
            float(totals[0] / max(1, totals[1])),
            framed.cut,
        )

    def _split(
        self, units: list[tuple[int, list[View]]], logits: np.ndarray
    ) -> Iterator[tuple[int, Read]]:
        at = 0
        for number, views in units:
            read = []
            for view in views:
                size = len(view.ids) if self.objective.by_token else 1
                read.append((view, logits[at : (at := at + size)].astype(float)))
            yield number, read

    def _label(self, example: Example, read: Read) -> Result:
        logits = np.concatenate([own for _, own in read])
        if self.task == "choose":
            best = int(logits[:, 0].argmax())
            chances = softmax(logits[:, 0]).tolist()
            return {"choice": best, "label": example.choices[best], "probabilities": chances}
        if not self.labels:
            return {"value": float(logits.sum())}
        named = dict(zip(self.labels, softmax(logits.sum(0)).tolist(), strict=True))
        return {"label": self.labels[logits.sum(0).argmax()], "probabilities": named}

    def _tags(self, example: Example, read: Read) -> Result:
        logits_WC = np.concatenate([own[np.asarray(view.marks) > 0] for view, own in read])
        # A Transformer's tags are transformers' own, word by word.
        is_searched = self.config.model.is_frozen and len(logits_WC)
        numbers = best_tags(logits_WC, self.labels) if is_searched else logits_WC.argmax(-1)
        tags = [self.labels[number] for number in numbers]
        spans = (
            (kind, example.words[a][0], example.words[b - 1][1]) for kind, a, b in entities(tags)
        )
        return {
            "words": [example.text[slice(*span)] for span in example.words],
            "tags": tags,
            "entities": [
                {"type": x, "text": example.text[a:b], "start": a, "end": b} for x, a, b in spans
            ],
        }

    def _span(self, example: Example, read: Read) -> Result:
        """The best sum of a start and an end no earlier, over all windows."""
        best = (-np.inf, 0, 0)
        for view, logits in read:
            assert view.spans is not None
            if len(inside := np.flatnonzero(view.spans[:, 0] >= 0)):
                lengths = inside[None] - inside[:, None]
                is_span = (lengths >= 0) & (lengths < self.config.finetune.longest_answer)
                sums = np.where(is_span, logits[inside, :1] + logits[inside, 1], -np.inf)
                first, last = inside[list(np.unravel_index(sums.argmax(), sums.shape))]
                best = max(best, (sums.max(), int(view.spans[first, 0]), int(view.spans[last, 1])))
        return {"answer": example.text[best[1] : best[2]], "start": best[1], "end": best[2]}
