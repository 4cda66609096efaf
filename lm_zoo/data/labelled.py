"""Labelled examples, from tables, CoNLL files and SQuAD files."""

import itertools
import logging
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from lm_zoo.data import readers
from lm_zoo.data.config import DataConfig
from lm_zoo.data.rows import Row, is_table, lines_of, parts_of, read_json, read_rows
from lm_zoo.data.sources import Part
from lm_zoo.errors import UserError, require

log = logging.getLogger(__name__)

UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"  # Chinese and Japanese characters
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
_PREFIXED = re.compile(r"([BIESLU])-(.+)")


class Example(NamedTuple):
    text: str  # or the context of a question
    second: str | None = None  # of a pair, or the question
    label: Any = None  # a name; a choice's number; each word's tag; or every right answer
    choices: tuple[str, ...] = ()
    words: tuple[tuple[int, int], ...] = ()  # where each starts and stops in the text
    answer_start: int | None = None  # of the first answer, if it is in the text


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
    read = {"classify": _classified, "choose": _chosen, "tag": _tagged, "qa": _questions}[task]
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


def with_words(text: str) -> Example:
    """Raw text to tag: runs of letters, and each mark or Chinese character alone."""
    found = re.finditer(
        rf"[{UNSPACED}]|[^\W{UNSPACED}][\w\u0300-\u036f]*?(?![^\W{UNSPACED}]|[\u0300-\u036f])|\S",
        text,
    )
    return Example(text, words=tuple(match.span() for match in found))


def entities(tags: Sequence[str]) -> Iterator[tuple[str, int, int]]:
    """Each one's type, first word and stop, under IOB1, IOB2 or IOBES. A bare tag is one word."""
    kind, start = None, 0
    for index, tag in enumerate([*tags, "O"]):
        prefix, name = match.groups() if (match := _PREFIXED.fullmatch(tag)) else ("S", tag)
        if kind and (prefix in "BSU" or name != kind):
            yield kind, start, index
            kind = None
        if tag != "O" and not kind:
            kind, start = name, index
        if kind and prefix in "ESLU":
            yield kind, start, index + 1
            kind = None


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
    return None if text in ("", "-") else text  # SNLI's mark for no label


def _classified(part: Part, config: DataConfig, labelled: bool) -> Iterator[Example]:
    if not labelled and not is_table(part):
        lines = lines_of(part, config)
        if not all("\t" in line for line in lines if line):
            yield from map(Example, lines)
            return
    for row, (text, second, label) in _with_columns(part, config, labelled):
        name = label_text(row.text(label), config, row.where) if label else None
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
        elif text not in first and len(others) == 1:
            text = others[0]
    first.value(text, way_out.format("column"))
    texts = " and ".join(map(repr, filter(None, (text, second))))
    log.info("%s: texts from %s%s", part.name, texts, f", labels from {label!r}" * labelled)
    yield from ((row, (text, second, label if labelled else None)) for row in rows)


def _tagged(part: Part, config: DataConfig, labelled: bool) -> Iterator[Example]:
    if part.objects or readers.file_format(part.files[0])[0] in (
        ".csv",
        ".parquet",
        *readers.JSON_LINES,
    ):
        for row in read_rows(part, config, keep_empty=not labelled):
            name = next((x for x in ("tokens", "words") if x in row), config.column)
            if isinstance(words := row.value(name), str) and not labelled:
                yield with_words(words)
                continue
            column = config.label or next((x for x in ("ner_tags", "ner") if x in row), "tags")
            tags = row.value(column, "name it with --config.data.label") if labelled else words
            require(
                isinstance(words, list) and isinstance(tags, list) and len(words) == len(tags),
                f"{row.where} must have a list of words, and a list of as many tags",
            )
            names = (
                [label_text(tag, config, row.where) or "O" for tag in tags] if labelled else None
            )
            yield _sentence(list(map(str, words)), names, row.where)
        return

    lines = lines_of(part, config)
    cells = [re.split(r"[ \t]+", line) if line else [] for line in lines]
    filled = [x for x in cells if x and x[0] != "-DOCSTART-"]
    is_tagged = all(x[1:] and (x[-1] == "O" or _PREFIXED.match(x[-1])) for x in filled)
    is_columns = [] in cells[1:-1] and len({*map(len, filled)}) == 1 < len(filled[0]) < 11
    if not (labelled or is_tagged or is_columns):
        yield from map(with_words, lines)
        return
    given = (config.column if config.column.isdecimal() else 1, config.label or 0)
    require(str(given[1]).isdecimal(), "in a CoNLL file, data.label is a column's number, from 1")
    word_at, tag_at = (int(number) - 1 for number in given)
    numbered_lines = ((n, x) for n, x in enumerate(cells, 1) if x[:1] != ["-DOCSTART-"])
    for has_words, group in itertools.groupby(numbered_lines, lambda line: bool(line[1])):
        if not has_words:
            continue
        sentence = [(n, x) for n, x in group if not (x[0] == "#" and "=" in x[1:-1])]  # comments
        for number, columns in sentence:
            require(
                max(1, word_at, tag_at) < len(columns) == len(sentence[0][1]),
                f"{part.name} line {number} has {len(columns)} columns; CoNLL has a word a line, "
                "with its tag last, and a blank line after each sentence",
            )
        if sentence:
            words, tags = ([x[n] for _, x in sentence] for n in (word_at, tag_at))
            where = f"{part.name} line {sentence[0][0]}"
            require(
                len(words) < 5 or words != [str(n + 1) for n in range(len(words))],
                f"{where} numbers its words; name their column, as in --config.data.column=2",
            )
            names = (
                [label_text(tag, config, where) or tag for tag in tags] if config.names else tags
            )
            yield _sentence(words, names if labelled else None, where)


def _sentence(words: list[str], tags: list[str] | None, where: str) -> Example:
    """Its tags become IOB2."""
    require(
        not any(map(str.isdecimal, tags or [])),
        f"{where} has numbers for tags; name them, as in --config.data.names=O,B-PER,I-PER",
    )
    stops = list(itertools.accumulate(len(word) + 1 for word in words))
    spans = tuple((stop - 1 - len(word), stop - 1) for word, stop in zip(words, stops, strict=True))
    if tags and any(map(_PREFIXED.fullmatch, tags)):
        for kind, start, stop in list(entities(tags)):
            tags[start:stop] = [f"B-{kind}", *[f"I-{kind}"] * (stop - start - 1)]
    return Example(" ".join(words), label=tags, words=spans)


def _questions(part: Part, config: DataConfig, labelled: bool) -> Iterator[Example]:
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
    is_json = not part.objects and readers.file_format(part.files[0])[0] == ".json"
    with readers.naming_errors(part.name, config):
        whole = read_json(part.files[0], config) if is_json else None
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


def as_number(label: str) -> float | None:
    try:
        number = float(label.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None
