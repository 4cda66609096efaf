"""Records to documents, in pieces small enough to stream and to tokenize in parallel."""

import io
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

import numpy as np
import sentencex

from lm_zoo.data.files import require_short, without_nul
from lm_zoo.data.readers import Pair, Record

PIECE = 1024
LONGEST_PIECE = 2**16
BATCH_PIECES = 2**14
MOST_LINES = 128  # in one piece
# No token spans a word's end, so a cut there changes no token. Chinese ends words in punctuation.
_SPACE_AFTER_WORD = re.compile(r"(?<=[^\W_])[ \t\n]")
_END_OF_WORD = re.compile(r"(?<=[^\W_])[ \t\n，。．、；：！？]")  # noqa: RUF001


class Piece(NamedTuple):
    content: str | np.ndarray
    starts_document: bool
    target: str | None = None  # of a pair, which is never cut

    @property
    def texts(self) -> list[str]:
        return [text for text in (self.content, self.target) if isinstance(text, str)]

    @property
    def documents(self) -> int:
        """How many start in it."""
        return int(self.starts_document)

    @property
    def text_bytes(self) -> int:
        return sum(len(text.encode()) for text in self.texts)

    def apart(self) -> list["Piece"]:
        """With at most one document in each."""
        return [self]


class Lines(Piece):
    """Several whole lines, each a document. A piece for each of millions would be slow."""

    @property
    def texts(self) -> list[str]:
        return str(self.content).split("\n")

    @property
    def documents(self) -> int:
        return str(self.content).count("\n") + 1

    @property
    def text_bytes(self) -> int:
        return len(str(self.content).encode()) - self.documents + 1

    def apart(self) -> list[Piece]:
        return [Piece(line, True) for line in self.texts]


def pieces(records: Iterable[Record], document: str) -> Iterator[Piece]:
    """Every record's pieces, in order. A document of white space alone has none."""
    for record in records:
        if isinstance(record, np.ndarray):  # ready tokens hold their own separators
            yield from (Piece(record[i : i + PIECE], False) for i in range(0, len(record), PIECE))
        elif isinstance(record, Pair):
            require_short(max(record, key=len), "the parallel text")
            yield from [Piece(record.source, True, record.target)] if any(record) else []
        elif document == "line" and not isinstance(record, str):
            yield from _runs_of_lines(record)
        else:
            yield from _cut_documents(documents(record, document))


def _runs_of_lines(file: IO[str]) -> Iterator[Piece]:
    """A run is short beside what came before it, so that a held-out slice can be cut finely."""
    lines, count = itertools.filterfalse(str.isspace, file), 0
    while run := list(itertools.islice(lines, min(MOST_LINES, 1 + count // 64))):
        text, count = without_nul("".join(run).removesuffix("\n")), count + len(run)
        if len(run) > 1 and len(text) <= LONGEST_PIECE:
            yield Lines(text, True)
        else:
            yield from _cut_documents([line.removesuffix("\n")] for line in run)


def _cut_documents(every: Iterable[Iterable[str]]) -> Iterator[Piece]:
    for blocks in every:
        texts = _cut(blocks)
        first = next(texts, "")
        if first.strip() or len(first) >= PIECE:
            yield Piece(first, True)
            yield from (Piece(text, False) for text in texts)


def batches(pieces: Iterable[Piece], characters: int) -> Iterator[list[Piece]]:
    batch: list[Piece] = []
    size = 0
    for piece in pieces:
        batch.append(piece)
        size += len(piece.content)
        if size >= characters or len(batch) >= BATCH_PIECES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def ends_word(continuation: str) -> bool:
    """Whether a piece that continues a document was cut at the end of a word."""
    return bool(_END_OF_WORD.match("a" + continuation[:1], 1))


def sentence_starts(text: str) -> Iterator[int]:
    """Where the first letter of each sentence is. The rules know every script's full stops."""
    for sentence in sentencex.get_sentence_boundaries("en", text):
        if letters := sentence["text"].lstrip():
            yield sentence["end_index"] - len(letters)


def documents(record: str | IO[str], document: str) -> Iterator[Iterable[str]]:
    """Each document as consecutive blocks of its text."""
    if document == "whole":
        yield [record] if isinstance(record, str) else _blocks(record)
        return
    lines = io.StringIO(record) if isinstance(record, str) else map(without_nul, record)
    if document == "line":
        yield from ([line.removesuffix("\n")] for line in lines)
        return
    for blank, paragraph in itertools.groupby(lines, str.isspace):
        if not blank:
            yield ("\n" * (n > 0) + line.removesuffix("\n") for n, line in enumerate(paragraph))


def _blocks(file: IO[str]) -> Iterator[str]:
    while block := file.read(2**20):
        yield without_nul(block)


def _cut(blocks: Iterable[str]) -> Iterator[str]:
    """The cuts depend on the text alone, not on how it came in blocks."""
    text = ""
    for block in itertools.chain(blocks, [None]):
        if block is not None:
            text += block
        start, must_remain = 0, PIECE if block is None else LONGEST_PIECE
        while len(text) - start > must_remain:
            end = _SPACE_AFTER_WORD.search(text, start + PIECE, start + 2 * PIECE)
            end = end or _END_OF_WORD.search(text, start + PIECE, start + LONGEST_PIECE)
            stop = end.start() if end else start + LONGEST_PIECE
            yield text[start:stop]
            start = stop
        text = text[start:]
    if text:
        yield text
