"""Questions whose answers are spans of a context, from SQuAD files and from tables."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

from lm_zoo.data.config import DataConfig
from lm_zoo.data.example import Example
from lm_zoo.data.files import file_format, naming_errors, open_text
from lm_zoo.data.rows import Row, read_rows
from lm_zoo.data.sources import Part
from lm_zoo.errors import UserError, require


def read_questions(part: Part, config: DataConfig, labelled: bool) -> Iterator[Example]:
    for row in _question_rows(part, config):
        context, question = row.value("context"), row.text("question")
        require(isinstance(context, str), f"{row.where} has a context that is not text")
        if not labelled:
            yield Example(context, question)
            continue
        texts, start = _answers(row, "answers" if "answers" in row else config.label or "answer")
        yield Example(context, question, texts, answer_start=_find(context, texts[0], start))


def _answers(row: Row, column: str) -> tuple[list[str], object]:
    """Their texts, and where the first is said to start. The hub has a list for each field."""
    listed = _as_list(row.value(column))
    answers = [x if isinstance(x, dict) else {**row.cells, "text": x} for x in listed]
    texts = [
        str(x) for answer in answers for x in _as_list(answer.get("text")) if x not in (None, "")
    ]
    require(texts, f"{row.where} has no answer; questions without one are not supported")
    require(
        not re.match(r"""\[?\{['"](text|answer_start)['"]:""", texts[0]),
        f"{row.where} has a printed object for its answer; give the file as JSON or Parquet",
    )
    return texts, next(iter(_as_list(answers[0].get("answer_start"))), None)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _question_rows(part: Part, config: DataConfig) -> Iterator[Row]:
    """SQuAD nests its questions in paragraphs, and those in articles. A flat table does too."""
    whole, (suffix, compression) = None, file_format(part.files[0])
    if suffix == ".json" and not part.objects:
        with (
            naming_errors(part.name, config),
            open_text(part.files[0], compression, config.encoding) as file,
            contextlib.suppress(json.JSONDecodeError),
        ):
            whole = json.load(file)
    try:
        if isinstance(whole, dict) and "data" in whole:
            paragraphs = (x for article in whole["data"] for x in article["paragraphs"])
            rows = [Row(x, f"{part.name} paragraph {n}") for n, x in enumerate(paragraphs, 1)]
        else:
            rows = read_rows(part, config)
        for row in rows:
            for asked in row.value("qas") if "qas" in row else [{}]:
                yield Row({**row.cells, **asked}, row.where)
    except (KeyError, TypeError, AttributeError):
        raise UserError(f"{part.name} is not laid out as data[].paragraphs[].qas[]") from None


def _find(context: str, answer: str, stated: object) -> int | None:
    """The place nearest the stated one; or else the first where it is not part of a word."""
    places = [match.start() for match in re.finditer(f"(?={re.escape(answer)})", context)]
    if isinstance(stated, int) or str(stated).isdecimal():
        return min(places, key=lambda place: abs(place - int(str(stated))), default=None)
    whole = re.search(rf"(?<![a-zA-Z0-9]){re.escape(answer)}(?![a-zA-Z0-9])", context)
    return whole.start() if whole else next(iter(places), None)
