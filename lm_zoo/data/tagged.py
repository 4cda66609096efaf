"""Sentences with a tag for each word, from CoNLL files and from tables."""

import itertools
import re
from collections.abc import Iterator, Sequence

from lm_zoo.data.config import DataConfig
from lm_zoo.data.example import Example, label_text
from lm_zoo.data.files import file_format
from lm_zoo.data.rows import lines_of, read_rows
from lm_zoo.data.sources import Part
from lm_zoo.data.tables import TABLES
from lm_zoo.errors import require

UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"  # Chinese and Japanese characters
_PREFIXED = re.compile(r"([BIESLU])-(.+)")


def read_tagged(part: Part, config: DataConfig, labelled: bool) -> Iterator[Example]:
    is_table = part.objects or file_format(part.files[0])[0] in TABLES - {".tsv"}
    return (_from_table if is_table else _from_lines)(part, config, labelled)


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


def _from_table(part: Part, config: DataConfig, labelled: bool) -> Iterator[Example]:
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
        names = [label_text(tag, config, row.where) or "O" for tag in tags] if labelled else None
        yield _sentence(list(map(str, words)), names, row.where)


def _from_lines(part: Part, config: DataConfig, labelled: bool) -> Iterator[Example]:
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
