"""A fine-tuning run's examples: its two splits, any labels, and the shape of its step."""

import abc
import collections
import logging
import random
from collections.abc import Sequence
from typing import Any

import xxhash

from lm_zoo.config import Config
from lm_zoo.data.chat import Message
from lm_zoo.data.corpus import Corpus
from lm_zoo.data.dialogues import Exchange, read_exchanges
from lm_zoo.data.example import Example, as_number
from lm_zoo.data.labelled import read_examples
from lm_zoo.data.sources import digest
from lm_zoo.data.tokenizer import TASK_MARKS, Tokenizer
from lm_zoo.errors import require
from lm_zoo.evaluation.config import LABELLED
from lm_zoo.objectives.framing import Framed, Framer, find_label
from lm_zoo.objectives.packed_views import PackedViews, step_shape
from lm_zoo.training.origin import gains_task_marks, open_model

log = logging.getLogger(__name__)

MOST_LABELS = 10_000


class ExampleText(abc.ABC):
    """Stands in for `Text`. Its corpus settles `finetune.rows`."""

    size = 0  # that is to be tokenized into a cache

    def __init__(self, config: Config) -> None:
        require(config.init, "fine-tuning starts from a model; name one with --config.init")
        require(not config.data.weights, "fine-tuning takes no data.weights; list the files alone")
        self.config = config
        self.splits = dict(zip(("data.train", "data.valid"), split_examples(config), strict=True))
        self.keys = {name: digest(examples) for name, examples in self.splits.items()}

    @abc.abstractmethod
    def frame(self, examples: list[Any], tokenizer: Tokenizer, name: str) -> Framed: ...

    def build(self, tokenizer: Tokenizer, share: Any, mend: bool = False) -> bool:
        return True

    def corpus(self, tokenizer: Tokenizer, mend: bool = False) -> Corpus:
        config, splits = self.config, self.splits
        train, valid = (self.frame(x, tokenizer, name) for name, x in splits.items())
        config.finetune.rows = step_shape(train, [valid], config.batch_size)
        packings: Any = (
            PackedViews(
                splits[name], x, config.finetune.rows[1], config.batch_size, self.keys[name]
            )
            for name, x in zip(splits, (train, valid), strict=True)
        )
        return Corpus(tokenizer, *packings)

    def finish(self, tokenizer: Tokenizer, mend: bool) -> Corpus:
        return self.corpus(tokenizer, mend)


class LabelledText(ExampleText):
    """It settles `model.labels`."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        train, valid = self.splits.values()
        config.finetune.pairs = train[0].second is not None
        config.model.labels = _labels(config, train, valid)

    def tokenizer(self) -> Tokenizer:
        """A decoder gets GPT-1's three marks, unless it has been fine-tuned before."""
        origin = open_model(self.config.init or "")
        found, theirs = origin.tokenizer(), origin.config()
        return found.with_controls(TASK_MARKS) if gains_task_marks(theirs) else found

    def frame(self, examples: list[Any], tokenizer: Tokenizer, name: str) -> Framed:
        return Framer(self.config, tokenizer).frame(examples, name)


def split_examples(config: Config) -> tuple[list[Any], list[Any]]:
    """Without `data.valid`, a share is held out by its text, so copies fall on one side."""
    data, train = config.data, _read(config, config.data.train)
    if data.valid:
        valid, seen = _read(config, data.valid), set(map(_identity, train))
        if twice := sum(_identity(example) in seen for example in valid):
            log.warning("%d of %d validation examples are also in data.train", twice, len(valid))
    else:
        keys = [x.text if config.objective == "qa" else _identity(x) for x in train]
        order = sorted(set(keys), key=lambda key: xxhash.xxh3_64_intdigest(key.encode()))
        held = set(order[: int(round(len(order) * config.finetune.held_out, 6))])
        require(held, f"{data.train} is too small to hold some out; give data.valid")
        valid = [x for x, key in zip(train, keys, strict=True) if key in held]
        train = [x for x, key in zip(train, keys, strict=True) if key not in held]
    if config.objective == "qa" and (lost := sum(x.answer_start is None for x in train)):
        require(lost < len(train), f"no answer in {data.train} is a span of its context")
        log.warning(
            "%d of %d answers are not in their contexts, and are left out", lost, len(train)
        )
        train = [example for example in train if example.answer_start is not None]
    if (limit := config.finetune.examples) and limit < len(train):
        log.info("Training on %d of %d examples, as finetune.examples asks", limit, len(train))
        train = random.Random(0).sample(train, limit)
    return train, valid


def _read(config: Config, source: str | list[str]) -> list[Any]:
    if config.objective in LABELLED:
        return read_examples(config.objective, source, config.data)
    exchanges = read_exchanges(config.objective, source, config.data)
    if config.objective != "ppo" or not config.ppo.prompt_words:
        return exchanges
    starts = (x.prompt[-1].content.split()[: config.ppo.prompt_words] for x in exchanges)
    return [Exchange((Message("user", " ".join(words)),)) for words in starts]


def _identity(example: Example | Exchange) -> str:
    return example.opening if isinstance(example, Exchange) else repr(example[:2])


def _labels(config: Config, train: Sequence[Example], valid: Sequence[Example]) -> list[str]:
    """The model's own, if they hold all of the data's. None for a number, a choice or a span."""
    if config.objective in ("choose", "qa"):
        return []
    is_tagging, everything = config.objective == "tag", (*train, *valid)
    counts = collections.Counter(
        y for x in everything for y in (x.label if is_tagging else [x.label])
    )
    numbers = list(map(as_number, counts))
    has_fractions = None not in numbers and any(x and x % 1 for x in numbers)
    regression = config.finetune.regression
    if not is_tagging and (has_fractions if regression is None else regression):
        return []
    spellings: dict[str, str] = {}  # the commonest of each
    for name, _ in counts.most_common():
        spellings.setdefault(name.casefold(), name)
    if not is_tagging:
        log.info("Labels: %s", ", ".join(f"{x} ({n:,})" for x, n in counts.most_common(20)))
    if all(find_label(name, config.model.labels) is not None for name in spellings):
        return config.model.labels
    require(
        "model.labels" not in config.overridden,
        f"model.labels lacks some of the data's labels, {str(sorted(spellings.values()))[:200]}",
    )
    require(
        1
        < len(spellings)
        <= (MOST_LABELS if is_tagging else min(MOST_LABELS, max(10, len(everything) // 2))),
        f"{config.data.train} has {len(spellings):,} labels in {len(everything):,} examples, "
        f"such as {str(list(counts)[:3])[:200]}; name the right column with --config.data.label",
    )
    if spellings.keys() <= {name.casefold() for name in config.data.names}:
        return config.data.names
    return sorted(
        spellings.values(),
        key=lambda name: (name != "O", as_number(name) or 0, name.casefold()),
    )
