"""Labelled examples, for any task, and the tables of classes and of choices."""

import itertools
import logging
import re
from collections.abc import Iterator, Sequence
from typing import Any

from lm_zoo.data.config import DataConfig
from lm_zoo.data.example import Example, label_text
from lm_zoo.data.questions import read_questions
from lm_zoo.data.rows import Row, is_table, lines_of, parts_of, read_rows
from lm_zoo.data.sources import Part
from lm_zoo.data.tagged import read_tagged, with_words
from lm_zoo.errors import UserError, require

log = logging.getLogger(__name__)

_PAIRS = (
    *(("sentence1", "sentence2"), ("premise", "hypothesis"), ("question1", "question2")),
    *(("question", "sentence"), ("#1 string", "#2 string"), ("text1", "text2")),
    *(("text", "text_pair"), ("text_a", "text_b"), ("text", "hypothesis"), ("text", "question")),
)
_LABELS = (
    "label",
    "gold_label",
    "labels",
    "quality",
    "is_duplicate",
    "class",
    "sentiment",
    "category",
    "target",
    "score",
)
_NOT_TEXT = re.compile(r"id|idx|index|\d+|unnamed: \d+|.*_id")


def read_examples(
    task: str, source: str | list[str], config: DataConfig, labelled: bool = True
) -> list[Example]:
    """In order. Where labels are wanted, rows whose label is empty are counted and left out."""
    parts = parts_of(source, config)
    examples = [example for part in parts for example in read_part(task, part, config, labelled)]
    if labelled and (lacking := sum(example.label is None for example in examples)):
        log.warning(
            "%d of %d rows of %s have no label, and are left out", lacking, len(examples), source
        )
        examples = [example for example in examples if example.label is not None]
    require(examples, f"{source} holds no {'labelled ' * labelled}examples")
    if empty := sum(not example.text.strip() for example in examples):
        require(empty < len(examples), f"every text of {source} is empty; check data.column")
        log.info("%d of %d texts of %s are empty, and are kept", empty, len(examples), source)
    return examples


def read_part(task: str, part: Part, config: DataConfig, labelled: bool) -> Iterator[Example]:
    read = {"classify": _classified, "choose": _chosen, "tag": read_tagged, "qa": read_questions}[
        task
    ]
    return read(part, config, labelled)


def typed_examples(
    task: str,
    texts: Sequence[str],
    seconds: Sequence[str] | None,
    choices: Sequence[Sequence[str]] | None,
) -> list[Example]:
    """Unlabelled, from texts that a user gives directly."""
    require(seconds or task != "qa", "this model answers a question; give --question")
    require(not seconds or task != "tag", "this model tags one text; give no second one")
    require(
        all(len(own) > 1 for own in choices or [[]]) if task == "choose" else not choices,
        "give --choice twice or more to a model that chooses, and to no other",
    )
    for name, values in {"seconds": seconds, "choices": choices}.items():
        is_aligned = values is None or (not isinstance(values, str) and len(values) == len(texts))
        require(is_aligned, f"{name} must be a list with an entry for each text")
    if task == "tag":
        return list(map(with_words, texts))
    rows = itertools.zip_longest(texts, seconds or (), choices or ())
    return [Example(text, second, choices=tuple(own or ())) for text, second, own in rows]


def _classified(part: Part, config: DataConfig, labelled: bool) -> Iterator[Example]:
    if not labelled and not is_table(part):
        lines = lines_of(part, config)
        if not all("\t" in line for line in lines if line):
            yield from map(Example, lines)
            return
    for row, (text, second, label) in _with_columns(part, config, labelled):
        name = label_text(row.text(label), config, row.where) if label else None
        if name == "-" and (second or not row.text(text).strip()):
            name = None  # SNLI's mark for a pair with no label, or a sheet's for an empty row
        yield Example(row.text(text), second and row.text(second), name)


def _chosen(part: Part, config: DataConfig, labelled: bool) -> Iterator[Example]:
    examples, answers = [], []
    for row, (text, second, label) in _with_columns(part, config, labelled, config.choices):
        choices = choices_of(row, config.choices, "name them with --config.data.choices")
        examples.append(Example(row.text(text), second and row.text(second), choices=choices))
        if label and row.text(label).strip():
            answers.append((len(examples) - 1, (row.value(label), choices, row.where)))
    numbers = choice_numbers([answer for _, answer in answers], config.choices)
    found = dict(zip((index for index, _ in answers), numbers, strict=True))
    yield from (x._replace(label=found.get(index)) for index, x in enumerate(examples))


def choices_of(row: Row, columns: Sequence[str], way_out: str) -> tuple[str, ...]:
    """From a column that holds a list, or from several."""
    cells = [row.value(name, way_out) for name in columns]
    listed = cells[0] if len(cells) == 1 else cells
    require(
        isinstance(listed, list) and listed[1:], f"{row.where} has no list of choices; {way_out}"
    )
    choices = tuple("" if x is None else str(x) for x in listed)
    require(all(map(str.strip, choices)), f"{row.where} has an empty choice; fill it in")
    return choices


def choice_numbers(
    answers: Sequence[tuple[object, Sequence[str], str]], columns: Sequence[str]
) -> list[int]:
    """Of each (answer, choices, place). A file gives all by number, letter, column or text."""
    readings: dict[str, list[int | None]] = {
        "numbers": [],
        "letters": [],
        "columns": [],
        "texts": [],
    }
    for answer, choices, _ in answers:
        places = range(len(choices))
        known = (map(str, places), (chr(65 + n) for n in places), columns, map(str.strip, choices))
        for (kind, numbers), names in zip(readings.items(), known, strict=True):
            is_possible = kind == "numbers" or not isinstance(answer, int)
            numbers.append(
                {x: n for n, x in enumerate(names) if is_possible}.get(str(answer).strip())
            )
    fitting: dict[str, Any] = {kind: x for kind, x in readings.items() if None not in x}
    if not fitting:
        answer, _, where = answers[min(readings.values(), key=lambda x: x.count(None)).index(None)]
        raise UserError(
            f"{where} has the answer {answer!r}; give each as a choice's text, its column, "
            "its letter, or its number from 0"
        )
    first, *others = fitting.values()
    require(
        all(other == first for other in others),
        f"the answers from {answers and answers[0][2]} on could be {' or '.join(fitting)}; "
        "give them in one of the other ways",
    )
    return first


def numbered(label: str, count: int, where: str, first: int = 0) -> int:
    require(
        label.strip().isdecimal() and 0 <= int(label) - first < count,
        f"{where} has the answer {label!r}, not a number from {first} to {first + count - 1}; "
        "mend it, or give a labelled split",
    )
    return int(label) - first


def _with_columns(
    part: Part, config: DataConfig, labelled: bool, taken: Sequence[str] = ()
) -> Iterator[tuple[Row, tuple[str, str | None, str | None]]]:
    """Each row, with the names of its text, of any second text, and of its label."""
    rows = read_rows(part, config, keep_empty=not labelled)
    if not rows:
        return
    first, way_out = (
        rows[0],
        "name it with --config.data.{}; the header is the first line, unless data.header=false",
    )
    label = config.label or next((name for name in _LABELS if name in first), None)
    if labelled:
        first.value(label or "label", way_out.format("label"))
    text, second = config.column, config.second
    if text == DataConfig().column and not second:
        unused = first.cells.keys() - {name.casefold() for name in (label or "", *taken)}
        others = [name for name in unused if not (config.header and _NOT_TEXT.fullmatch(name))]
        pair = next((pair for pair in _PAIRS if unused >= set(pair)), None)
        if pair and (text in pair or text not in first):
            text, second = pair
        elif text not in first and (len(others) == 1 or "sentence" in others):
            text = "sentence" if "sentence" in others else others[0]
    first.value(text, way_out.format("column"))
    texts = " and ".join(map(repr, filter(None, (text, second))))
    log.info("%s: texts from %s%s", part.name, texts, f", labels from {label!r}" * labelled)
    yield from ((row, (text, second, label if labelled else None)) for row in rows)
