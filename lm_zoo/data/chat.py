"""A conversation as tokens, by a model's chat template. No message can forge a turn."""

import contextlib
import functools
import itertools
import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import jinja2
import jinja2.sandbox
import numpy as np
import tokenizers

from lm_zoo.data.tokenizer import Tokenizer
from lm_zoo.data.words import lowercases
from lm_zoo.errors import UserError, require

TURN = "<|turn|>"
# What a base model is given when it is aligned. It gains the one token that opens a turn.
TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}"
    "{{ '<|turn|>' + message.role|capitalize + ':\\n' + message.content }}"
    "{{ (eos_token if message.role == 'assistant' else '') + '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|turn|>Assistant:\\n' }}{% endif %}"
)
# Unicode keeps these for a program's own use.
_NONCHARACTERS = [chr(code) for code in range(0xFDD0, 0xFDF0)]


class Message(NamedTuple):
    role: str  # system, user or assistant
    content: str


def with_tokens(template: str, **tokens: str) -> str:
    """The template with those of its variables written in, so that it stands alone."""
    lacking = {k: x for k, x in tokens.items() if k in template and f"set {k} =" not in template}
    return "".join(f"{{% set {k} = {json.dumps(x)} %}}" for k, x in lacking.items()) + template


class ChatFormat:
    """`end_ids` and `opens` are a `DecodingConfig`'s end_ids and start_prompts.

    Without a template, turns are marked by plain words.
    """

    def __init__(
        self, template: str | None, tokenizer: Tokenizer, end_ids: list[int] | None, opens: bool
    ) -> None:
        self.tokenizer, self._ends = tokenizer, end_ids or [tokenizer.end_id]
        closing = next((x for x in self._ends if x != tokenizer.end_id), tokenizer.end_id)
        self.template = with_tokens(
            template or TEMPLATE.replace(TURN, ""),
            bos_token=tokenizer.end_token * opens,
            eos_token=tokenizer.backend.id_to_token(closing) or "",
        )
        self._backend = tokenizers.Tokenizer.from_str(tokenizer.as_json)  # it reads control tokens
        added = {x.content: x for x in self._backend.get_added_tokens_decoder().values()}
        self._backend.add_special_tokens([x for x in tokenizer.special if x not in added])
        names = [
            x for x in tokenizer.special if x not in added or added[x].special or x in self.template
        ]
        self._any_control, flags = "|".join(map(re.escape, names)), re.I * lowercases(self._backend)
        self._control = re.compile(f"(?={self._any_control})(.)", flags | re.S)

    @functools.cached_property
    def end_ids(self) -> list[int]:
        """What ends an answer: the model's own ends, and whatever stands before a user's turn."""
        return sorted({*self._ends, *self._controls_in(self._joins[1])})

    def prompt(self, messages: Sequence[Message]) -> list[int]:
        """Up to where the assistant's next answer starts."""
        guarded, guard = self._guard(messages)
        return self._encode(self._render(guarded, is_prompt=True), guard)[0]

    def conversation(self, messages: Sequence[Message]) -> tuple[np.ndarray, np.ndarray]:
        """Its tokens, and for each the number of the answer that it is in, from 1, or else 0.

        An answer includes what ends it.
        """
        guarded, guard = self._guard(messages)
        whole = self._render(guarded)
        ids, spans = self._encode(whole, guard)
        answers = np.zeros(len(ids), np.int32)
        turns = [n for n, message in enumerate(guarded) if message.role == "assistant"]
        turns = [n for n in turns if any(x.role == "user" for x in guarded[:n])]
        for number, turn in enumerate(turns, 1):
            before = self._render(guarded[:turn], is_prompt=True)
            after = self._render(guarded[: turn + 1]).rstrip()
            require(
                whole.startswith(before) and whole.startswith(after),
                "the chat template rewrites earlier turns, so it does not show where an answer "
                "is; give another with --config.chat_template",
            )
            answers[(spans[:, 1] > len(before)) & (spans[:, 0] < len(after))] = number
        require(
            set(np.array(ids)[answers == len(turns)].tolist()) & set(self.end_ids),
            "the chat template closes an answer with no control token of this model, which would "
            "never stop; close it with {{ eos_token }}",
        )
        return np.array(ids, np.int32), answers

    def fault(self, prompt: Sequence[Message]) -> str | None:
        """Why the template cannot take that prompt, if so."""
        try:
            self._render(self._guard(prompt)[0], is_prompt=True)
        except UserError as error:
            return str(error)
        return None

    def _guard(self, messages: Sequence[Message]) -> tuple[list[Message], str]:
        """Puts a guard inside each control token that a message spells out."""
        typed = "".join(message.content for message in messages)
        guard = next((x for x in _NONCHARACTERS if x not in typed), "")
        require(guard, "a message holds every Unicode noncharacter; take them out")
        for mark, (role, content) in itertools.product(self._plain_marks, messages):
            require(
                role == "assistant" or mark not in content,
                f"a message holds {mark!r}, which marks a turn for this model; reword it",
            )
        return [Message(x, self._control.sub(rf"\1{guard}", y)) for x, y in messages], guard

    def _encode(self, text: str, guard: str) -> tuple[list[int], np.ndarray]:
        """The text on either side of a guard is read apart. Also each token's characters."""
        ids, spans, start = [], [], 0
        for part in text.split(guard):
            lead = "\n" * bool(start)  # or some tokenizers would mark the start of a text
            found = self._backend.encode(lead + part, add_special_tokens=False)
            own = np.array(found.offsets, np.int64).reshape(-1, 2) - len(lead)
            first = int(np.sum(own[:, 1] <= 0)) if lead else 0
            ids += found.ids[first:]
            spans.append(own[first:] + start)
            start += len(part) + 1
        return ids, np.concatenate(spans)

    def _controls_in(self, text: str) -> set[int]:
        ids = self._backend.encode(text, add_special_tokens=False).ids
        return set(ids) & set(self.tokenizer.special.values())

    @functools.cached_property
    def _joins(self) -> list[str]:
        """What stands between a user's words and the answer, and between that and their next."""
        mark = _NONCHARACTERS[0]
        joins = self._render([Message(x, mark) for x in ("user", "assistant", "user")]).split(mark)
        require(len(joins) == 4, "the chat template must show each message once; give another")
        return joins[1:3]

    @functools.cached_property
    def _plain_marks(self) -> list[str]:
        """Marks of turns that a user could type: tags such as [INST], or an answer's opening."""
        shown = "".join(self._joins)
        for roles in (["user"], ["system", "user"]):
            with contextlib.suppress(UserError):  # not every template has a system's turn
                shown += self._render([Message(role, "?") for role in roles])
        tags = re.findall(r"\[/?[A-Z_]+\]|<[<|]\S+?[|>]>", re.sub(self._any_control, " ", shown))
        opening = "" if self._controls_in(self._joins[0]) else self._joins[0].strip()
        return sorted({*tags, opening} - {""})

    @functools.cached_property
    def _compiled(self) -> jinja2.Template:
        """In a sandbox, with the settings that transformers gives a template."""
        sandbox = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        source = re.sub(r"(\{%-?\s*)(end)?generation\b", r"\1\2with", self.template)
        return sandbox.from_string(source, {"raise_exception": _refuse})

    def _render(self, messages: Sequence[Message], is_prompt: bool = False) -> str:
        listed = [message._asdict() for message in messages]
        try:
            return self._compiled.render(messages=listed, add_generation_prompt=is_prompt)
        except (jinja2.TemplateError, TypeError) as error:
            raise UserError(f"the chat template failed: {error}") from None


def _refuse(reason: Any) -> NoReturn:
    raise jinja2.TemplateError(str(reason))
