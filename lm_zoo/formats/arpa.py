"""ARPA files, as KenLM and SRILM write them."""

import functools
import itertools
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lm_zoo.data.files import file_format
from lm_zoo.data.words import END_OF_WORDS, UNKNOWN
from lm_zoo.errors import UserError, require
from lm_zoo.formats.text_files import new_file, reading_text
from lm_zoo.ngram.table import NGrams
from lm_zoo.threads import ahead, count_cores

log = logging.getLogger(__name__)

START, END, UNK = "<s>", "</s>", "<unk>"
NEVER = -99.0  # stands for the logarithm of 0
ROWS = 2**16


def write_arpa(table: NGrams, vocabulary: list[str], unknown_id: int | None, path: Path) -> None:
    """`vocabulary` is by id."""
    spelt = [*_spelt(vocabulary, table.end_id, unknown_id), START]
    words = [pa.array([before + x for x in spelt], pa.large_string()) for before in "\t "]
    with new_file(path) as file:
        sizes = [len(keys) + (index == 0) for index, keys in enumerate(table.keys)]
        counts = "".join(f"ngram {order}={size}\n" for order, size in enumerate(sizes, 1))
        file.write(f"\\data\\\n{counts}".encode())
        for order, keys in enumerate(table.keys, 1):
            file.write(f"\n\\{order}-grams:\n".encode())
            if order == 1:
                backoffs = [f"{x[table.end_id].clip(NEVER):.9g}" for x in table.log_backoffs[:1]]
                file.write("\t".join([f"{NEVER:g}", START, *backoffs]).encode() + b"\n")
            starts, rows = range(0, len(keys), ROWS), functools.partial(_rows, table, words, order)
            for text in ahead(rows, starts, 2 * min(count_cores(), 8)):
                file.write(text)
        file.write(b"\n\\end\\\n")


def _rows(table: NGrams, words: list[pa.Array], order: int, start: int) -> pa.Buffer:
    """`words` holds each word behind a tab, and behind a space."""

    def text(value: str) -> pa.Scalar:
        return pa.scalar(value, pa.large_string())

    def digits(logs: np.ndarray) -> pa.Array:
        return pa.array(logs.clip(NEVER)).cast(pa.large_string())

    span = slice(start, start + ROWS)
    ids = table.words(order, span)
    if order > 1:
        ids[0] = np.where(ids[0] == table.end_id, len(words[0]) - 1, ids[0])
    cells = [digits(table.log_probabilities[order - 1][span])]
    cells += [words[index > 0].take(column) for index, column in enumerate(ids)]
    ending = text("\n")
    if order < table.order:  # few back-offs are distinct, and digits are the slow part
        backoffs = np.where(ids[-1] == table.end_id, 0, table.log_backoffs[order - 1][span])
        known = pa.array(backoffs).dictionary_encode()
        written = (text("\t"), digits(known.dictionary.to_numpy()), ending, text(""))
        ending = pc.binary_join_element_wise(*written).take(known.indices)
    lines = pc.binary_join_element_wise(*cells, ending, text(""))
    _, offsets, content = lines.buffers()
    return content[: np.frombuffer(offsets, np.int64)[len(lines)]]


def _spelt(vocabulary: list[str], end_id: int, unknown_id: int | None) -> list[str]:
    """The format keeps three names for itself, and has no way to hold white space."""
    words, taken = list(vocabulary), {*vocabulary, START, END}

    def unused(word: str) -> str:
        while word in taken:
            word += "_"
        taken.add(word)
        return word

    for id_, word in enumerate(vocabulary):
        if id_ not in (end_id, unknown_id) and (
            word in (START, END, UNK.upper()) or word.split() != [word]
        ):
            words[id_] = unused(re.sub(r"\s", lambda x: f"<U+{ord(x[0]):04X}>", word))
            log.warning("%r is written as %s", word, words[id_])
    words[end_id] = END
    if unknown_id is not None:
        words[unknown_id] = unused("<unknown>") if UNK in taken else UNK
        if UNK in taken:
            log.warning("%s is a word here, so readers of the file take unknown words for it", UNK)
    return words


def is_arpa(path: Path) -> bool:
    if {".arpa", ".lm"} & set(map(str.lower, path.suffixes)):
        return True
    with pa.input_stream(str(path), file_format(path)[1]) as file:
        return bool(re.search(rb"\\data\\\s+ngram", file.read(4096)))


def read_arpa(path: Path) -> tuple[NGrams, dict[str, int]]:
    """The table, and its words' ids."""
    with reading_text(path) as file:
        return _Parser(path, file).parse()


class _Parser:
    def __init__(self, path: Path, file: Iterator[str]) -> None:
        self.path, self.lines = path, itertools.filterfalse(str.isspace, file)
        self.ids = {START: -1, END: 0, UNK: 1}
        self.table = NGrams(0, [], [], [])

    def parse(self) -> tuple[NGrams, dict[str, int]]:
        if not any(line.strip() == "\\data\\" for line in self.lines):
            self._refuse("it has no \\data\\ line")
        sizes: list[int] = []
        line = next(self.lines, "")
        while match := re.fullmatch(rf"\s*ngram\s+{len(sizes) + 1}\s*=\s*([0-9]{{1,12}})\s*", line):
            sizes.append(int(match[1]))
            line = next(self.lines, "")
        if not any(sizes[:1]):
            self._refuse("no count of unigrams follows \\data\\")
        for order, size in enumerate(sizes, 1):
            self._expect(f"\\{order}-grams:", line)
            blocks = [self._block(order, min(ROWS, size - n)) for n in range(0, size or 1, ROWS)]
            add = self._add_unigrams if order == 1 else self._add_order
            add(*map(np.concatenate, zip(*blocks, strict=True)))
            line = next(self.lines, "")
        self._expect("\\end\\", line)
        self.table.log_backoffs.pop()
        words = {END_OF_WORDS: 0, UNKNOWN: 1} | {x: n for x, n in self.ids.items() if n > 1}
        if self.has_capital_unknown:  # which then takes the place of the one that we added
            words |= {UNKNOWN: words.pop(UNK.upper()), "<unused word>": 1}
        return self.table, words

    def _block(self, order: int, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's ids, probability and back-off."""
        lines = list(itertools.islice(self.lines, count))
        if len(lines) < count:
            self._refuse(f"it ends before the last of its {order}-grams")
        rows = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(pa.array(lines, pa.string())))
        cells, starts = rows.values, rows.offsets.to_numpy()
        extra, starts = np.diff(starts) - order - 1, starts[:-1]
        if len(odd := np.flatnonzero((extra != 0) & (extra != 1))):
            self._refuse(f"the row {lines[odd[0]].strip()[:80]!r} is among its {order}-grams")
        backoffs = np.zeros(count, np.float32)
        backoffs[extra == 1] = self._numbers(cells.take(starts[extra == 1] + order + 1))
        words = cells.take((starts[:, None] + np.arange(order) + 1).ravel()).dictionary_encode()
        distinct = words.dictionary.to_pylist()
        for word in distinct if order == 1 else []:
            self.ids.setdefault(word, len(self.ids) - 1)
        try:
            ids = np.fromiter(map(self.ids.__getitem__, distinct), np.int32, len(distinct))
        except KeyError as error:
            self._refuse(f"a {order}-gram has the word {error}, which is not among its unigrams")
        rows_of_ids = ids[words.indices.to_numpy()].reshape(count, order)
        return rows_of_ids, self._numbers(cells.take(starts)), backoffs

    def _numbers(self, cells: Any) -> np.ndarray:
        try:
            numbers = cells.cast(pa.float32()).to_numpy()
        except pa.ArrowInvalid as error:
            self._refuse(str(error)[:120])
        if not (numbers < np.inf).all():
            self._refuse("it holds a weight that is infinite or not a number")
        return numbers

    def _add_unigrams(self, ids: np.ndarray, logs: np.ndarray, backoffs: np.ndarray) -> None:
        ids, size = ids[:, 0], len(self.ids) - 1
        if len(np.unique(ids)) < len(ids) or 0 not in ids:
            self._refuse(f"its unigrams must list each word once, {END} included")
        self.has_capital_unknown = 1 not in ids and UNK.upper() in self.ids
        if 1 not in ids and not self.has_capital_unknown:
            log.warning("%s has no %s, so an unknown word scores -100, as in KenLM", self.path, UNK)
        # The last place takes <s>, whose back-off then goes to the id that it shares.
        both = np.array([[-100], [0]], np.float32).repeat(size + 1, 1)
        both[:, ids] = logs, backoffs
        both[1, 0] = both[1, -1]
        self._append(np.arange(size), *both[:, :-1])

    def _add_order(self, ids: np.ndarray, logs: np.ndarray, backoffs: np.ndarray) -> None:
        order = ids.shape[1]
        is_possible = (ids[:, 1:] >= 0).all(1) & (ids[:, :-1] != 0).all(1)
        if not is_possible.all():
            log.info("%d %d-grams cross a sentence's end, unused", np.sum(~is_possible), order)
        backoffs = np.where(ids[:, -1] == 0, 0, backoffs)[is_possible]
        ids, logs = ids[is_possible].clip(0), logs[is_possible]
        prefixes = ids[:, 0].astype(np.int64)
        for length in range(2, order):
            prefixes = self.table.find(length, prefixes, ids[:, length - 1])
        if (prefixes < 0).any():
            self._refuse(f"{np.sum(prefixes < 0)} of its {order}-grams lack their context's row")
        keys = prefixes * self.table.vocab_size + ids[:, -1]
        ascending = keys.argsort()
        if not np.diff(keys[ascending]).all():
            self._refuse(f"it lists a {order}-gram twice")
        self._append(keys[ascending], logs[ascending], backoffs[ascending])

    def _append(self, keys: np.ndarray, logs: np.ndarray, backoffs: np.ndarray) -> None:
        require((logs <= 0).all(), f"{self.path} holds a probability above 1; make it again")
        self.table.keys.append(keys)
        self.table.log_probabilities.append(logs)
        self.table.log_backoffs.append(backoffs)

    def _expect(self, heading: str, line: str) -> None:
        if line.strip() != heading:
            self._refuse(f"by its counts {heading} comes next, and not {line.strip()[:80]!r}")

    def _refuse(self, reason: str) -> NoReturn:
        raise UserError(f"{self.path} is not a whole ARPA file: {reason}; mend or replace it")
