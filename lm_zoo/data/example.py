"""One labelled example, and how a label is spelt."""

import math
import re
from typing import Any, NamedTuple

from lm_zoo.data.config import DataConfig
from lm_zoo.errors import require


class Example(NamedTuple):
    text: str  # or the context of a question
    second: str | None = None  # of a pair, or the question
    label: Any = None  # a name; a choice's number; each word's tag; or every right answer
    choices: tuple[str, ...] = ()
    words: tuple[tuple[int, int], ...] = ()  # where each starts and stops in the text
    answer_start: int | None = None  # of the first answer, if it is in the text


def label_text(value: object, config: DataConfig, where: str) -> str | None:
    """A spreadsheet's 1.0 is 1, and a number with an entry in `data.names` is that name."""
    text = "" if value is None else str(value).strip()
    require(
        not re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", text),
        f"{where}: the comma in {text} could be for decimals or thousands; write it without",
    )
    text = re.sub(r"^(-?\d+)[.,]0+$", r"\1", text)
    if config.names and re.fullmatch(r"-?\d+", text):
        require(0 <= int(text) < len(config.names), f"{where}: data.names has no label {text}")
        return config.names[int(text)]
    return text or None


def as_number(label: str) -> float | None:
    try:
        number = float(label.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None
