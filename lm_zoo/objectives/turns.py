"""From exchanges to views: each answer behind its prompt, as the chat template writes them."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from lm_zoo.config import Config
from lm_zoo.data.chat import ChatFormat, Message
from lm_zoo.data.dialogues import Exchange
from lm_zoo.data.tokenizer import Tokenizer
from lm_zoo.objectives.framing import Framed, View

log = logging.getLogger(__name__)


def chat_format(config: Config, tokenizer: Tokenizer) -> ChatFormat:
    decoding = config.decoding
    return ChatFormat(config.chat_template, tokenizer, decoding.end_ids, decoding.start_prompts)


def frame_exchanges(
    exchanges: Sequence[Exchange], chat: ChatFormat, seq_len: int, name: str | None
) -> Framed:
    """Marks are on every answer of a conversation, or on the last where answers are compared.

    A long one loses the middle of its prompt, down to half of `seq_len`, and then its end.
    """
    framed = Framed()
    for owner, (prompt, answers, wins) in enumerate(exchanges):
        whole = [chat.conversation([*prompt, Message("assistant", x)]) for x in answers]
        start = min(int(numbers.argmax()) for _, numbers in whole)
        longest = max(len(ids) for ids, _ in whole)
        room = max(seq_len // 2, seq_len - (longest - start))
        views = []
        for index, (ids, numbers) in enumerate(whole):
            marks = numbers >= max(1, numbers.max() * bool(wins))
            places = np.arange(len(ids))
            kept = np.array([*shortened(places[:start], room), *places[start:]][:seq_len])
            beats = tuple(worse for better, worse in wins if better == index) if wins else None
            views.append(View(ids[kept], 0, marks=marks[kept], beats=beats))
        framed.add(owner, [views], longest > seq_len)
    if framed.cut and name:
        counts = (framed.cut, len(exchanges), name, seq_len)
        log.warning("%d of %d conversations of %s were cut to fit seq_len (%d)", *counts)
    return framed


def shortened(prompt: Any, room: int) -> list[int]:
    """An instruction tends to come first, and the latest turn comes last."""
    if len(prompt) <= room:
        return list(prompt)
    return [*prompt[: room // 4], *prompt[room // 4 - room :]]
