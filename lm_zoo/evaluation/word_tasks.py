"""Analogies and similarity ratings, scored as gensim does.

Letter case is ignored, a question with an unknown word is left out, and only common words count.
"""

import collections
import csv
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from lm_zoo.data.example import as_number
from lm_zoo.data.rows import lines_of, parts_of
from lm_zoo.data.sources import Part
from lm_zoo.errors import require
from lm_zoo.evaluation.config import EvalConfig
from lm_zoo.evaluation.lexicon import Lexicon
from lm_zoo.evaluation.metrics import Scores, correlation, mean_and_error

MOST_WORDS = 300_000
COSINES_AT_ONCE = 2**24
Question = tuple[list[str], Any]  # its words, and its section or its rating


def open_word_task(config: EvalConfig) -> Callable[[Lexicon], Scores]:
    require(config.data, f"--data is missing; docs/data.md says where to get {config.task} files")
    is_analogy = config.task == "analogy"
    questions = list((_analogies if is_analogy else _ratings)(config))[: config.limit]
    require(questions, f"{config.data} holds no {config.task} questions")
    return functools.partial(_score, questions, _score_analogies if is_analogy else _score_ratings)


def _rows_of(part: Part, config: EvalConfig) -> Iterator[tuple[str, list[str]]]:
    for number, line in enumerate(lines_of(part, config.reading), 1):
        separator = next((x for x in "\t;," if x in line), " ")
        cells = [x.strip() for x in next(csv.reader([line], delimiter=separator), [])]
        if any(cells) and not line.lstrip('"').startswith("#"):
            yield f"{part.name} line {number}", [x for x in cells if x or separator != " "]


def _analogies(config: EvalConfig) -> Iterator[Question]:
    section, parts = "", parts_of(config.data or "", config.reading)
    for where, row in (row for part in parts for row in _rows_of(part, config)):
        cells = list(filter(None, row))
        if cells[0].startswith(":"):
            section = " ".join(cells).lstrip(": ")
        else:
            require(len(cells) == 4, f"{where} is not four words, or a `: section` line")
            yield cells, section


def _ratings(config: EvalConfig) -> Iterator[Question]:
    """Two words, and the first number after them. A file may have a header, and number its rows."""
    for part in parts_of(config.data or "", config.reading):
        rows = list(_rows_of(part, config))
        rows = rows[bool(rows) and len(rows[0][1]) > 2 and not any(_numbers(rows[0][1][2:])) :]
        start = int(all(cells[0].isdecimal() for _, cells in rows))
        places = (n for _, x in rows for n, ok in enumerate(_numbers(x)) if ok and n >= start + 2)
        column = min(places, default=start + 2)
        for where, cells in rows:
            require(
                all(cells[start : start + 2]) and any(_numbers(cells[column:][:1])),
                f"{where} is not two words and a rating; mend it, or start it with #",
            )
            yield cells[start : start + 2], as_number(cells[column])


def _numbers(cells: list[str]) -> list[bool]:
    return [as_number(cell) is not None for cell in cells]


def _score(questions: list[Question], score: Callable[..., Scores], lexicon: Lexicon) -> Scores:
    places = np.array(
        [[lexicon.any_case.get(x.casefold(), MOST_WORDS) for x in words] for words, _ in questions]
    )
    covered = np.flatnonzero(places.max(1) < MOST_WORDS)
    require(len(covered), f"each of the {len(questions):,} questions has a word with no vector")
    found = score(lexicon, places[covered], [questions[index][1] for index in covered])
    return found | {"examples": len(covered), "coverage": len(covered) / len(questions)}


def _score_analogies(lexicon: Lexicon, places_Q4: np.ndarray, sections: list[str]) -> Scores:
    directions_VD = lexicon.directions[:MOST_WORDS]
    firsts_V = np.array([lexicon.any_case[x.casefold()] for x in lexicon.words[:MOST_WORDS]])
    variants = np.flatnonzero(firsts_V != np.arange(len(firsts_V)))
    right: list[bool] = []
    for some in np.array_split(places_Q4, 1 + len(places_Q4) * len(firsts_V) // COSINES_AT_ONCE):
        a, b, c = directions_VD[some[:, :3].T]
        cosines_QV = (b - a + c) @ directions_VD.T
        np.put_along_axis(cosines_QV, some[:, :3], -np.inf, axis=1)
        rows, columns = (some[:, :3, None] == firsts_V[variants]).any(1).nonzero()
        cosines_QV[rows, variants[columns]] = -np.inf
        right += (firsts_V[cosines_QV.argmax(1)] == some[:, 3]).tolist()
    by_section = collections.defaultdict(list)
    for section, is_right in zip(sections, right, strict=True):
        by_section[section].append(is_right)
    means = {name: float(np.mean(x)) for name, x in by_section.items() if name}
    return mean_and_error("accuracy", right) | {"sections": means}


def _score_ratings(lexicon: Lexicon, places_Q2: np.ndarray, ratings: list[float]) -> Scores:
    first, second = lexicon.directions[places_Q2.T]
    return correlation(ratings, (first * second).sum(1).tolist())
