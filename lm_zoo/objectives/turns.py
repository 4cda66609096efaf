"""From exchanges to views: each answer behind its prompt, as the chat template writes them."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from lm_zoo.config import Config
from lm_zoo.data.chat import ChatFormat, Message
from lm_zoo.data.dialogues import Exchange
from lm_zoo.data.tokenizer import Tokenizer
from lm_zoo.errors import require
from lm_zoo.objectives.framing import Framed, View

log = logging.getLogger(__name__)


def chat_format(config: Config, tokenizer: Tokenizer) -> ChatFormat:
    decoding = config.decoding
    return ChatFormat(config.chat_template, tokenizer, decoding.end_ids, decoding.start_prompts)


def fitting(exchanges: Sequence[Exchange], chat: ChatFormat, name: str) -> list[Exchange]:
    """Those that the template takes. The others are counted."""
    faults = [chat.fault(exchange.prompt) for exchange in exchanges]
    if refused := [(x, fault) for x, fault in zip(exchanges, faults, strict=True) if fault]:
        first = f"{refused[0][0].opening[:60]!r}, for which {refused[0][1]}"
        require(len(refused) < len(exchanges), f"no conversation of {name} suits; one is {first}")
        counts = (len(refused), len(exchanges), name, first)
        log.warning("%d of %d conversations of %s are left out. The first is %s", *counts)
    return [x for x, fault in zip(exchanges, faults, strict=True) if not fault]


def frame_exchanges(
    exchanges: Sequence[Exchange], chat: ChatFormat, seq_len: int, name: str, last_only: bool
) -> Framed:
    """Marks are on every answer of a conversation, or only on the last ones, which are compared.

    A long conversation becomes one for each of its answers, so that cutting splices none of them.
    """
    framed = Framed()
    for owner, (prompt, answers, wins) in enumerate(exchanges):
        whole = [chat.conversation([*prompt, Message("assistant", x)]) for x in answers]
        (ids, numbers), longest = whole[0], max(len(ids) for ids, _ in whole)
        if last_only:
            views = _fitted([(x, y == y.max()) for x, y in whole], seq_len)
            beaten = (tuple(b for a, b in wins if a == index) for index in range(len(views)))
            units = [[view._replace(beats=x) for view, x in zip(views, beaten, strict=True)]]
        elif longest <= seq_len:
            units = [[View(ids, 0, marks=numbers > 0)]]
        else:
            each = (numbers == number for number in range(1, numbers.max() + 1))
            ends = ((marks, marks.nonzero()[0][-1] + 1) for marks in each)
            units = [_fitted([(ids[:end], marks[:end])], seq_len) for marks, end in ends]
        framed.add(owner, units, longest > seq_len)
    if framed.cut:
        counts = (framed.cut, len(exchanges), name, seq_len)
        log.warning("%d of %d conversations of %s were cut to fit seq_len (%d)", *counts)
    return framed


def _fitted(marked: list[tuple[np.ndarray, np.ndarray]], seq_len: int) -> list[View]:
    """Their prompt loses its middle, down to half of `seq_len`, and then each answer its end."""
    start = min(int(marks.argmax()) for _, marks in marked)
    room = max(1, seq_len // 2, seq_len - (max(len(ids) for ids, _ in marked) - start))
    prompt = _shortened(range(start), room)
    places = ([*prompt, *range(start, len(ids))][:seq_len] for ids, _ in marked)
    return [View(x[kept], 0, marks=y[kept]) for (x, y), kept in zip(marked, places, strict=True)]


def fit_prompts(prompts: Sequence[list[int]], room: int, name: str) -> list[list[int]]:
    if cut := sum(len(ids) > room for ids in prompts):
        counts = (cut, len(prompts), name, room)
        log.warning("%d of %d prompts of %s lost their middle, to fit %d tokens", *counts)
    return [_shortened(ids, room) for ids in prompts]


def _shortened(prompt: Any, room: int) -> list[int]:
    """An instruction tends to come first, and the latest turn comes last."""
    if len(prompt) <= room:
        return list(prompt)
    return [*prompt[: room // 4], *prompt[room // 4 - room :]]
