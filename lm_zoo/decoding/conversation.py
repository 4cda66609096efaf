"""A conversation with a decoder: its turns so far, and the cache that has read them."""

import logging
from collections.abc import Iterator
from typing import Any

from lm_zoo.data.chat import ChatFormat, Message
from lm_zoo.data.tokenizer import require_utf8
from lm_zoo.decoding.kept import KeptCache
from lm_zoo.decoding.writer import Writer
from lm_zoo.errors import require

log = logging.getLogger(__name__)

USUAL_LIMIT = 512  # of an answer's tokens


class Conversation:
    """`messages` holds every turn. Options are `seed` and those of `DecodingConfig` that draw."""

    def __init__(
        self, writer: Writer, chat: ChatFormat, cache: KeptCache, system: str | None, **options: Any
    ) -> None:
        self.writer, self.chat, self.cache = writer, chat, cache
        self.seed, self.options = options.pop("seed", 0), options
        require((options.get("beams") or 1) == 1, "a conversation draws its answers, with no beams")
        self._limit = writer.settings(options).max_tokens or USUAL_LIMIT
        self.messages = [Message("system", require_utf8(system))] if system else []
        self._opening = len(self.messages)
        self._unseen = 0  # of the messages after the opening

    def reply(self, text: str) -> str:
        return "".join(self.stream(text))

    def stream(self, text: str) -> Iterator[str]:
        """The answer to that, in pieces as it is made. One that is broken off is kept as it is."""
        asked = Message("user", require_utf8(text).replace("\r\n", "\n"))
        prompt, answer = self._fitted(asked), ""
        limit = min(self._limit, self.writer.reader.context - len(prompt))
        options = {**self.options, "max_tokens": limit, "beams": 1, "end_ids": self.chat.end_ids}
        seed = self.seed * 2**32 + len(self.messages)
        try:
            for piece in self.writer.stream(prompt, seed=seed, kept=self.cache, **options):
                answer += piece
                yield piece
        finally:
            self.messages += [asked, Message("assistant", answer)]
        if self.cache.ids[-1] not in self.chat.end_ids:
            cause = "max_tokens" if limit == self._limit else "the end of the model's context"
            log.warning("The answer was cut off at %s, after %d tokens", cause, limit)

    def _fitted(self, asked: Message) -> list[int]:
        """The oldest turns go first, so that a quarter of the context is left for the answer."""
        context, opening = self.writer.reader.context, self.messages[: self._opening]
        turns, unseen = self.messages[self._opening :], self._unseen
        while True:
            prompt = self.chat.prompt([*opening, *turns[unseen:], asked])
            if len(prompt) + min(self._limit, context // 4) <= context or unseen >= len(turns):
                break
            unseen += 2
        require(
            len(prompt) < context,
            f"with its framing that message has {len(prompt)} tokens, and the model reads "
            f"{context}; shorten it",
        )
        if unseen > self._unseen:
            counts = (unseen // 2, len(turns) // 2, context)
            log.warning(
                "The first %d of %d exchanges no longer fit in %d tokens, and are forgotten",
                *counts,
            )
        self._unseen = unseen
        return prompt
