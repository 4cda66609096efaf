"""Wherever a model is taken: a workdir, hf:NAME or a Hugging Face folder, and `init` from one."""

import dataclasses
import functools
import os
from typing import TYPE_CHECKING

from lm_zoo.config import Config
from lm_zoo.data.chat import TEMPLATE, TURN
from lm_zoo.data.tokenizer import TASK_MARKS
from lm_zoo.errors import require
from lm_zoo.evaluation.config import ALIGNING, LABELLED
from lm_zoo.models.config import BERT_PARTS, RECIPE_FIELDS
from lm_zoo.storage import is_remote
from lm_zoo.training.workdir import Workdir

if TYPE_CHECKING:
    from lm_zoo.formats.hf_import import HubModel


def absolute(name: str | os.PathLike[str]) -> str:
    name = os.fspath(name)
    return name if name.startswith(("hf:", "gs://")) else os.path.abspath(os.path.expanduser(name))


def open_model(name: str | os.PathLike[str]) -> "Workdir | HubModel":
    """Each has `config()`, `tokenizer()` and `arrays(shapes, place)`."""
    if not os.fspath(name).startswith("hf:"):
        if (workdir := Workdir(name)).record():
            return workdir
        require(
            not is_remote(name) and (workdir.path / "config.json").is_file(),
            f"{workdir.path} is not a workdir or a Hugging Face folder; "
            "give one of those, or hf:NAME for a model on the hub",
        )
    from lm_zoo.formats.hf_import import HubModel

    return (
        _on_hub(os.fspath(name)) if os.fspath(name).startswith("hf:") else HubModel(absolute(name))
    )


@functools.lru_cache(maxsize=2)
def _on_hub(name: str) -> "HubModel":
    """A run asks several times, and a sweep hundreds; each would go to the network."""
    from lm_zoo.formats.hf_import import HubModel

    return HubModel(name)


def gains_task_marks(origin: Config) -> bool:
    """Whether fine-tuning it on labels adds GPT-1's tokens: to a decoder that has no head yet."""
    is_bare = origin.model.task_head == "none" or origin.objective == "reward"
    return origin.model.kind == "gpt" and is_bare


def adopt(config: Config, origin: Config) -> None:
    """Gives an unresolved config its `init`'s shape and tokenizer, and keeps its own recipe."""
    theirs, ours = origin.model, config.model
    require(theirs.kind != "ngram", f"init ({config.init}) is counted, and has no weights to train")
    is_labelled, is_aligning = config.objective in LABELLED, config.objective in ALIGNING
    require(
        config.reads_examples or (theirs.kind, theirs.attention) == (ours.kind, ours.attention),
        f"init ({config.init}) is a {theirs.kind} model with {theirs.attention} attention, and "
        f"this config a {ours.kind} model with {ours.attention}; use a config of its family",
    )
    kept = {name: getattr(ours, name) for name in RECIPE_FIELDS}
    kept |= {part: getattr(theirs, part) or getattr(ours, part) for part in BERT_PARTS}
    head = config.objective if is_labelled else ours.task_head
    labels = ours.labels or theirs.labels * (head == theirs.task_head)
    kept |= {"task_head": head, "labels": labels, "both_orders": ours.both_orders}
    if is_labelled and theirs.kind == "bert":
        kept |= {"masked_head": False, "sentence_head": False, "pooler": head not in ("tag", "qa")}
    if config.chat_template is None:
        is_given_one = is_aligning and config.objective != "ppo" and not origin.chat_template
        config.chat_template = TEMPLATE if is_given_one else origin.chat_template
    gains_turn = TURN in (config.chat_template or "") and TURN not in (origin.chat_template or "")
    if is_labelled and gains_task_marks(origin):
        kept["vocab_size"] = theirs.vocab_size + len(TASK_MARKS)
    if is_aligning:
        kept |= {"labels": [], "vocab_size": theirs.vocab_size + gains_turn}
        require(
            config.objective == "reward" or theirs.task_head == "none",
            f"init ({config.init}) scores texts and writes none; start from one that writes",
        )
    if theirs.positions != "learned":  # no table limits it
        kept["context"] = max(theirs.context, ours.context, config.seq_len)
    elif (
        config.reads_examples or config.data.cut_long_pairs or config.data.skip_long_pairs
    ) and "seq_len" not in config.overridden:
        config.seq_len = min(config.seq_len, theirs.context)
    for name in ("pretrained", "kind", "lowercase", "end_token", "min_count", "punctuation"):
        require(
            f"tokenizer.{name}" not in config.overridden
            or getattr(config.tokenizer, name) == getattr(origin.tokenizer, name),
            f"init ({config.init}) brings its own tokenizer; leave tokenizer.{name} unset",
        )
    config.model, config.tokenizer = dataclasses.replace(theirs, **kept), origin.tokenizer
    for name in (n.removeprefix("model.") for n in config.overridden if n.startswith("model.")):
        asked, taken = getattr(ours, name), getattr(config.model, name)
        require(
            asked == taken or (asked == 0 and type(asked) is int),  # 0 asks for a derived size
            f"init ({config.init}) does not fit this model: {name} is {taken!r} there and "
            f"{asked!r} here; leave model.{name} unset, and the run takes init's",
        )
    for name in ("end_ids", "start_prompts"):  # they belong to the tokenizer
        setattr(config.decoding, name, getattr(origin.decoding, name))
    if config.decoding.end_ids == []:  # GPT-1 knew no end, but will learn one
        config.decoding.end_ids = None
