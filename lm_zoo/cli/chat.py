"""Talks with a model in the terminal, a line for each turn.

lm-zoo chat --model=hf:HuggingFaceTB/SmolLM2-135M-Instruct --temperature=0

End a line with \\ to go on in the next. Ctrl-C breaks off an answer, and Ctrl-D leaves.
"""

import contextlib
import importlib
import logging
import sys
from collections.abc import Iterator
from typing import Any

from absl import flags

from lm_zoo.cli.arguments import Overrides, cluster_from, define_model, model_from
from lm_zoo.cli.generate import OPTIONS
from lm_zoo.errors import UserError, require

log = logging.getLogger(__name__)

_DRAWING = ("min_tokens", "no_repeat_ngram", "temperature", "top_k", "top_p")


def define_flags(values: flags.FlagValues) -> None:
    define_model(values)
    flags.DEFINE_string("system", None, "What the model is told first.", flag_values=values)
    flags.DEFINE_integer("max_tokens", None, "Of an answer; usually 512.", flag_values=values)
    for name in _DRAWING:
        OPTIONS[name][0](name, None, OPTIONS[name][1], flag_values=values)
    flags.DEFINE_integer("seed", 0, "The same seed gives the same answers.", flag_values=values)


def run(values: flags.FlagValues, overrides: Overrides) -> dict[str, Any]:
    require(cluster_from(values).count == 1, "a conversation runs in one process")
    options = {name: getattr(values, name) for name in (*_DRAWING, "max_tokens", "seed")}
    conversation = model_from(values, overrides).chat(values.system, **options)
    is_live = sys.stdin.isatty() and not values.json
    for text in _turns(is_live):
        try:
            with contextlib.closing(conversation.stream(text)) as pieces:
                for piece in pieces:
                    print(piece * (not values.json), end="", flush=True)
        except (UserError, KeyboardInterrupt) as error:
            if not is_live:
                raise
            if isinstance(error, UserError):
                log.warning("That was not sent: %s", error)
        print("\n" * (1 + is_live) * (not values.json), end="", flush=True)
    return {"messages": [message._asdict() for message in conversation.messages]}


def _turns(is_live: bool) -> Iterator[str]:
    sys.stdin.reconfigure(encoding="utf-8-sig", errors="surrogateescape")  # type: ignore[union-attr]
    if is_live:
        with contextlib.suppress(ImportError):
            importlib.import_module("readline")  # which lets `input` edit a line
    text = ""
    while True:
        try:
            line = input(("... " if text else ">>> ") * is_live).rstrip("\r")
        except EOFError:
            yield from [text.rstrip("\n")] * bool(text.strip())
            return
        if line.endswith("\\"):
            text += line[:-1] + "\n"
            continue
        if (text + line).strip():
            yield text + line
        text = ""
