"""From labelled examples to the token sequences that each kind of model reads for them."""

import dataclasses
import functools
import itertools
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lm_zoo.config import Config
from lm_zoo.data.example import Example, as_number
from lm_zoo.data.spelling import Speller
from lm_zoo.data.tokenizer import TASK_MARKS, Tokenizer
from lm_zoo.errors import UserError, require

log = logging.getLogger(__name__)

START, END = 1, 2  # marks of an answer's two ends


class View(NamedTuple):
    """One sequence. A choice, an order of a pair, and a window of a long text are each one."""

    ids: np.ndarray
    second_at: int  # where the second text's part begins
    target: float = 0.0  # the label's number or value; of a choice, 1 if it is right
    marks: np.ndarray | None = None  # by token: a word's tag plus 1, or an answer or its ends
    spans: np.ndarray | None = None  # by token: its place in the context, or -1
    letters: np.ndarray | None = None  # by token: its spelling, for ELMo
    beats: tuple[int, ...] | None = None  # of an answer: the views of its unit that are worse


@dataclasses.dataclass
class Framed:
    """A unit is the views that one loss is over, so they share a row."""

    units: list[list[View]] = dataclasses.field(default_factory=list)
    owners: list[int] = dataclasses.field(default_factory=list)  # each unit's example
    cut: int = 0  # examples that lost text

    def add(self, owner: int, units: Sequence[list[View]], is_cut: bool) -> None:
        self.units += units
        self.owners += [owner] * len(units)
        self.cut += is_cut


class Framer:
    def __init__(self, config: Config, tokenizer: Tokenizer) -> None:
        self.config, self.tokenizer, model = config, tokenizer, config.model
        end = [tokenizer.end_id]
        self.speller = Speller(tokenizer, model.word_bytes) if model.kind == "elmo" else None
        self.encode_all = (self.speller or tokenizer).encode_all
        if model.is_frozen:
            require(model.task_head != "qa", "questions need a BERT; name one with --config.init")
            self.opening = self.between = self.closing = end
        elif model.kind in ("bert", "encoder_decoder"):
            between = end * (1 if model.kind == "bert" else 2)
            self.opening, self.between, self.closing = tokenizer.opening, between, end
        elif TASK_MARKS[0] in tokenizer.special:
            self.opening, self.between, self.closing = ([tokenizer.special[x]] for x in TASK_MARKS)
        else:  # a decoder that was fine-tuned elsewhere, on its bare text
            self.opening, self.between, self.closing = end * config.decoding.start_prompts, [], []
        self.room = config.seq_len - len(self.opening) - len(self.closing)
        require(self.room > len(self.between) + 3, "seq_len leaves no room for text; raise it")
        self.label_number = functools.cache(self._label_number)

    def frame(self, examples: Sequence[Example], name: str) -> Framed:
        framed, task, pairs = Framed(), self.config.model.task_head, self.config.finetune.pairs
        require(
            task != "classify"
            or pairs is None
            or all((x.second is not None) == pairs for x in examples),
            f"this model reads {'pairs of' if pairs else 'single'} texts, unlike those of {name}; "
            "a second text is --second, or the column that --config.data.second names",
        )
        {"tag": self._words, "qa": self._windows}.get(task, self._texts)(examples, framed)
        if framed.cut:
            counts = (framed.cut, len(examples), name, self.config.seq_len)
            log.warning("%d of %d examples of %s were cut to fit seq_len (%d)", *counts)
        return framed

    def _label_number(self, label: str) -> int:
        if (number := find_label(label, labels := self.config.model.labels)) is None:
            raise UserError(
                f"the label {label!r} is not among {str(labels)[:200]}; "
                "if it is a number, name each with --config.data.names"
            )
        return number

    def _view(self, first: list[int], second: list[int] | None, target: float = 0.0) -> View:
        ids = [*self.opening, *first, *([] if second is None else self.between)]
        whole = [*ids, *(second or []), *self.closing] or [self.tokenizer.end_id]
        view = View(np.array(whole, np.int32), len(whole if second is None else ids), target)
        return view._replace(letters=self.speller.letters(whole)) if self.speller else view

    def _fitted(
        self, first: list[int], second: list[int] | None, target: float
    ) -> tuple[View, bool]:
        """The longer text loses its end first."""
        if second is None:
            return self._view(first[: self.room], None, target), len(first) > self.room
        room = self.room - len(self.between)
        kept = max(room - len(second), min(len(first), (room + 1) // 2))
        view = self._view(first[:kept], second[: room - min(kept, len(first))], target)
        return view, len(first) + len(second) > room

    def _texts(self, examples: Sequence[Example], framed: Framed) -> None:
        model = self.config.model
        pairs: list[list[tuple[str, Any, float]]] = []
        for text, second, label, choices, *_ in examples:
            if choices:  # GPT-1's multiple choice: the context and question, and then each answer
                context = text if second is None else f"{text} {second}"
                pairs.append([(context, x, float(n == label)) for n, x in enumerate(choices)])
                continue
            target = (
                0.0
                if label is None
                else self.label_number(label)
                if model.labels
                else _value(label)
            )
            swapped = [(second, text, target)] if model.both_orders and second is not None else []
            pairs.append([(text, second, target), *swapped])
        texts = list({x for own in pairs for pair in own for x in pair[:2] if x is not None})
        ids = dict(zip(texts, self.encode_all(texts), strict=True))
        for owner, own in enumerate(pairs):
            views, cuts = zip(
                *(self._fitted(ids[a], ids.get(b), x) for a, b, x in own), strict=True
            )
            framed.add(owner, [list(views)], any(cuts))

    def _words(self, examples: Sequence[Example], framed: Framed) -> None:
        """A word is tagged at its first piece. A long sentence is several views."""
        words = list({x.text[slice(*span)] for x in examples for span in x.words})
        pieces = dict(zip(words, self.encode_all([f" {x}" for x in words]), strict=True))
        for owner, example in enumerate(examples):
            own = [pieces[example.text[slice(*span)]] for span in example.words]
            tags = [self.label_number(tag) + 1 for tag in example.label or []] or [1] * len(own)
            windows: list[list[tuple[list[int], int]]] = [[]]
            used = 0
            for ids, tag in zip(own, tags, strict=True):
                ids = ids[: self.room] or [self.tokenizer.unknown_id]
                if used + len(ids) > self.room:
                    windows.append([])
                    used = 0
                windows[-1].append((ids, tag))
                used += len(ids)
            units = []
            for window in windows:
                view = self._view([id_ for ids, _ in window for id_ in ids], None)
                marks = np.zeros(len(view.ids), np.int32)
                firsts = itertools.accumulate(
                    (len(ids) for ids, _ in window), initial=len(self.opening)
                )
                marks[list(firsts)[:-1]] = [tag for _, tag in window]
                units.append([view._replace(marks=marks)])
            framed.add(owner, units, any(len(ids) > self.room for ids in own))

    def _windows(self, examples: Sequence[Example], framed: Framed) -> None:
        """The question, and then a window of the context. One that lacks the answer marks [CLS]."""
        contexts = list({example.text for example in examples})
        encoded = dict(zip(contexts, self.tokenizer.encode_spans(contexts), strict=True))
        questions = self.tokenizer.encode_all([example.second or "" for example in examples])
        longest = self.room // 2
        for owner, (example, question) in enumerate(zip(examples, questions, strict=True)):
            ids, spans = encoded[example.text]
            first, last = -1, -1
            if (start := example.answer_start) is not None:
                first = int(np.searchsorted(spans[:, 1], start, "right"))
                last = int(np.searchsorted(spans[:, 0], start + len(example.label[0]))) - 1
            room = self.room - len(self.between) - len(question[:longest])
            step, units = min(self.config.finetune.stride, (room + 1) // 2), []
            for at in range(0, max(0, len(ids) - room) + step, step):
                view = self._view(question[:longest], ids[at : at + room])
                marks, places = np.zeros(len(view.ids), np.int32), np.full((len(view.ids), 2), -1)
                places[view.second_at : view.second_at + len(ids[at : at + room])] = spans[
                    at : at + room
                ]
                is_inside = at <= first <= last < at + room
                for mark, token in ((START, first), (END, last)):
                    marks[view.second_at + token - at if is_inside else 0] += mark
                units.append([view._replace(marks=marks, spans=places)])
            framed.add(owner, units, len(question) > longest)


def find_label(label: str, labels: Sequence[str]) -> int | None:
    """In any letter case. transformers' LABEL_0 also answers to 0."""
    names = [name.casefold() for name in labels]
    return next((names.index(x) for x in (label.casefold(), f"label_{label}") if x in names), None)


def _value(label: str) -> float:
    if (number := as_number(label)) is None:
        raise UserError(f"the label {label!r} is not a number, and this model predicts one")
    return number
