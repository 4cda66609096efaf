"""Splitting text into words, and the quick way to do it for a whole corpus.

No word spans white space, so each distinct stretch between spaces is split only once.
"""

import array
import collections
import itertools
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import tokenizers
from tokenizers import models, normalizers, pre_tokenizers

from lm_zoo.data.documents import Piece, batches
from lm_zoo.threads import ahead

# These hold spaces, so that no word can be one.
END_OF_WORDS, UNKNOWN = "<end of text>", "<unknown token>"
_LETTERS = r"[^\W_]+(?:'[^\W_]+)*"
PATTERNS = {  # by what becomes of punctuation
    "attached": r"[^\s\x1c-\x1f]+",
    "apart": rf"{_LETTERS}|[^\s\x1c-\x1f]",
    "dropped": _LETTERS,
}
MOST_REMEMBERED = 2**21
COUNTED_AT_ONCE = 2**22  # characters


def word_backend(
    vocabulary: dict[str, int], punctuation: str = "attached", lowercase: bool = False
) -> tokenizers.Tokenizer:
    """`vocabulary` starts with the two control tokens."""
    backend = tokenizers.Tokenizer(models.WordLevel(vocabulary, unk_token=UNKNOWN))
    pattern = tokenizers.Regex(PATTERNS[punctuation])
    backend.pre_tokenizer = pre_tokenizers.Split(pattern, "removed", invert=True)
    steps: list[Any] = [normalizers.Lowercase()] * lowercase
    steps += [normalizers.Replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")] * (
        punctuation != "attached"
    )
    if steps:
        backend.normalizer = normalizers.Sequence(steps)
    backend.add_special_tokens([END_OF_WORDS, UNKNOWN])
    return backend


def is_word_backend(backend: tokenizers.Tokenizer) -> bool:
    return isinstance(backend.pre_tokenizer, pre_tokenizers.Split) and (
        isinstance(backend.model, models.WordLevel) and backend.token_to_id(END_OF_WORDS) == 0
    )


class WordSplitter:
    """The backend's own rules. Python applies them faster, and alike wherever text is ASCII."""

    def __init__(self, backend: tokenizers.Tokenizer) -> None:
        self._normalizer, self._splitter = backend.normalizer, backend.pre_tokenizer
        pattern = json.loads(self._splitter.__getstate__())["pattern"]["Regex"]
        self._find, self._lowercases = re.compile(pattern).findall, lowercases(backend)

    def __call__(self, text: str) -> list[str]:
        if text.isascii():
            return self._find(text.lower() if self._lowercases else text)
        text = self._normalizer.normalize_str(text) if self._normalizer else text
        return [word for word, _ in self._splitter.pre_tokenize_str(text)]


class WordEncoder(dict[str, bytes]):
    """From a stretch between spaces to its ids, as 32-bit integers."""

    def __init__(self, backend: tokenizers.Tokenizer) -> None:
        self._split, self._id = WordSplitter(backend), backend.model.token_to_id
        self._unknown_id, self._takes_words_whole = self._id(UNKNOWN), backend.normalizer is None

    def __missing__(self, stretch: str) -> bytes:
        if len(self) >= MOST_REMEMBERED:
            self.clear()
        known = self._takes_words_whole and stretch.isprintable() and self._id(stretch)
        ids = [known] if known else [self._id(x) or self._unknown_id for x in self._split(stretch)]
        self[stretch] = found = array.array("I", ids).tobytes()
        return found

    def encode(self, pieces: Sequence[Piece]) -> np.ndarray:
        """With the id 0 before each document."""
        texts = [piece.texts for piece in pieces]
        lists = _stretches([text for own in texts for text in own])
        stretches = lists.values.dictionary_encode()
        known = list(map(self.__getitem__, stretches.dictionary.to_pylist()))
        _, offsets, content = _as_arrow(known, "binary").take(stretches.indices).buffers()
        firsts = np.frombuffer(lists.buffers()[1], np.int32, len(lists) + 1)
        starts = np.frombuffer(offsets, np.int32)[firsts] // 4
        is_first = np.repeat([piece.starts_document for piece in pieces], list(map(len, texts)))
        return np.insert(np.frombuffer(content, np.uint32, starts[-1]), starts[:-1][is_first], 0)


def count_words(pieces: Iterable[Piece], split: WordSplitter) -> dict[str, int]:
    import pyarrow

    def tally(batch: list[Piece]) -> Any:
        texts = [text for piece in batch for text in (piece.content, piece.target) if text]
        return pyarrow.Table.from_struct_array(_stretches(texts).values.value_counts())

    def merged(tables: list[Any]) -> Any:
        sums = pyarrow.concat_tables(tables).group_by("values").aggregate([("counts", "sum")])
        return sums.select(["values", "counts_sum"]).rename_columns(["values", "counts"])

    tables = [tally([])]
    for table in ahead(tally, batches(pieces, COUNTED_AT_ONCE)):
        tables = [merged([*tables, table])] if len(tables) > 32 else [*tables, table]
    counts = collections.defaultdict[str, int](int)
    for stretch, count in zip(*merged(tables).to_pydict().values(), strict=True):
        for word in split(stretch):
            counts[word] += count
    return counts


def _stretches(texts: list[Any]) -> Any:
    import pyarrow.compute

    return pyarrow.compute.ascii_split_whitespace(_as_arrow(list(map(str.encode, texts)), "string"))


def _as_arrow(items: list[bytes], kind: str) -> Any:
    """`pyarrow.array` would import pandas, which takes as long as a million words do."""
    import pyarrow

    offsets = np.fromiter(itertools.accumulate(map(len, items), initial=0), np.int32)
    buffers = [None, pyarrow.py_buffer(offsets), pyarrow.py_buffer(b"".join(items))]
    return pyarrow.Array.from_buffers(pyarrow.type_for_alias(kind), len(items), buffers)


def lowercases(backend: tokenizers.Tokenizer) -> bool:
    return bool(backend.normalizer) and "a" in backend.normalizer.normalize_str("A")
