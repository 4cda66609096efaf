"""Text to tokens and back, through `tokenizers`. Text never turns into a control token."""

import array
import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tokenizers

from lm_zoo.data import hub
from lm_zoo.data.documents import Piece, ends_word, sentence_starts
from lm_zoo.data.words import END_OF_WORDS, WordEncoder, is_word_backend
from lm_zoo.errors import UserError, require
from lm_zoo.storage import as_path

END_OF_TEXT = "<|endoftext|>"
BART_CONTROLS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
GPT1_LINE_END = "\n</w>"  # GPT-1 has no end token, and no text encodes to this one
TASK_MARKS = ("<|start|>", "<|delimiter|>", "<|extract|>")  # around a fine-tuned decoder's texts
_USUAL_END_TOKENS = (END_OF_TEXT, END_OF_WORDS, "<|end_of_text|>", "</s>", "<eos>", "[SEP]")


class Tokenizer:
    """`backend` is the `tokenizers.Tokenizer`; `end_id` stands before every document."""

    def __init__(self, backend: tokenizers.Tokenizer, end_token: str | None = None) -> None:
        backend.no_truncation()
        backend.no_padding()
        backend.encode_special_tokens = True  # that is, as ordinary text
        special = {token.content: id_ for id_, token in backend.get_added_tokens_decoder().items()}
        if (line_end_id := backend.token_to_id(GPT1_LINE_END)) is not None:
            special[GPT1_LINE_END] = line_end_id

        def first_of(*names: str) -> str | None:
            return next((name for name in names if name in special), None)

        end_token = end_token or first_of(*_USUAL_END_TOKENS, GPT1_LINE_END) or ""
        require(
            end_token in special,
            f"set tokenizer.end_token to the special token that separates documents, one of "
            f"{sorted(special)[:20]}",
        )
        self.backend, self.special, self.end_token = backend, special, end_token
        self.start_token, self.mask_token = first_of("[CLS]", "<s>"), first_of("[MASK]", "<mask>")
        self.pad_token = first_of("[PAD]", "<pad>")
        self.end_id = special[end_token]
        self._words = WordEncoder(backend) if is_word_backend(backend) else None
        self.vocab_size: int = (
            max(backend.get_vocab().values()) + 1
            if self._words is None
            else max(backend.get_vocab_size(with_added_tokens=False), max(special.values()) + 1)
        )
        # In a token cache alone: it stands before each later sentence, or before a pair's target.
        self.mark_id = self.vocab_size
        self._word_length = len(self.encode("a"))

    @property
    def opening(self) -> list[int]:
        """What an encoder's text starts with: [CLS], <s> or nothing. It ends with `end_id`."""
        return [self.special[self.start_token]] if self.start_token else []

    @property
    def mask_id(self) -> int:
        if self.mask_token is None:
            raise UserError(
                "the tokenizer has no mask token; use tokenizer.kind=wordpiece or bart_bpe, "
                "or a published tokenizer that has one"
            )
        return self.special[self.mask_token]

    @property
    def unknown_id(self) -> int:
        found = self.backend.token_to_id(getattr(self.backend.model, "unk_token", None) or "")
        return self.end_id if found is None else found

    @functools.cached_property
    def as_json(self) -> str:
        return self.backend.to_str()

    @functools.cached_property
    def tokens(self) -> list[str]:
        """By id."""
        return [self.backend.id_to_token(id_) or f"<{id_}>" for id_ in range(self.vocab_size)]

    @functools.cached_property
    def ordinary_ids(self) -> np.ndarray:
        return np.setdiff1d(np.arange(self.vocab_size), list(self.special.values()))

    @functools.cached_property
    def continues_word(self) -> np.ndarray:
        """By id: whether the token is a later piece of a word, such as ##ing."""
        prefix = getattr(self.backend.model, "continuing_subword_prefix", None) or ""
        require(prefix, "whole words can be masked only with a WordPiece tokenizer")
        later = [id_ for token, id_ in self.backend.get_vocab().items() if token.startswith(prefix)]
        return np.isin(np.arange(self.vocab_size), later)

    @classmethod
    def open(cls, name: str | Path, end_token: str | None = None) -> "Tokenizer":
        """From hf:NAME, a tokenizer.json, or a folder that holds one."""
        on_hub = str(name).startswith("hf:")
        path = hub.fetch_model(str(name), ["tokenizer.json"]) if on_hub else as_path(name)
        return cls(read_backend(path / "tokenizer.json" if path.is_dir() else path), end_token)

    def with_controls(self, names: Sequence[str]) -> "Tokenizer":
        backend = tokenizers.Tokenizer.from_str(self.as_json)
        backend.add_special_tokens(list(names))
        return Tokenizer(backend, self.end_token)

    def encode(self, text: str) -> list[int]:
        return self.encode_all([text])[0]

    def encode_spans(self, texts: list[str]) -> list[tuple[list[int], np.ndarray]]:
        """Each text's ids, and [tokens, 2]: the characters that each token starts and stops at."""
        found = self.backend.encode_batch(texts, add_special_tokens=False)
        return [(x.ids, np.array(x.offsets, np.int32).reshape(-1, 2)) for x in found]

    def encode_typed(self, text: str) -> list[int]:
        """A prompt, read as a file would be."""
        return self.encode(require_utf8(text).replace("\r\n", "\n"))

    def decode(self, ids: Sequence[int], *, controls: bool = True) -> str:
        return self.backend.decode(list(ids), skip_special_tokens=not controls)

    def encode_pieces(self, pieces: Sequence[Piece], sentences: bool = False) -> np.ndarray:
        """The tokens that the pieces' whole documents have, each document after an `end_id`."""
        is_plain = pieces and not sentences and all(map(_is_plain_text, pieces))
        if self._words is not None and is_plain:
            return self._words.encode(pieces)
        pieces = [single for piece in pieces for single in piece.apart()]
        # A piece cut after a word is read after a stand-in word, or it would pass for the start
        # of a text, which some tokenizers mark.
        texts = [(text, piece.starts_document) for piece in pieces for text in piece.texts]
        after_word = [not starts and ends_word(text) for text, starts in texts]
        inputs = ["a" * after + text for after, (text, _) in zip(after_word, texts, strict=True)]
        encoded = zip(self.encode_all(inputs, sentences), after_word, strict=True)

        tokens = array.array("I")  # takes Python's integers several times faster than NumPy does
        for content, starts_document, target in pieces:
            if isinstance(content, str):
                ids, after = next(encoded)
                ids[: after * self._word_length] = [self.end_id] * starts_document
                tokens.fromlist(ids if target is None else [*ids, self.mark_id, *next(encoded)[0]])
            else:
                require(not sentences, "ready tokens have no sentences; give this model text")
                tokens.frombytes(content.astype(np.uint32).tobytes())
        return np.frombuffer(tokens, np.uint32)

    def encode_all(self, texts: list[str], sentences: bool = False) -> list[list[int]]:
        encode = self.backend.encode_batch if sentences else self.backend.encode_batch_fast
        batch = []
        for text, encoding in zip(texts, encode(texts, add_special_tokens=False), strict=True):
            ids = encoding.ids
            # Some vocabularies list the end token as an ordinary piece too: part its letters.
            if self.end_token in text and self.end_id in ids and text != self.end_token[0]:
                cut = text.index(self.end_token) + 1
                before, after = self.encode_all([text[:cut], text[cut:]], sentences)
                ids = before + after
            elif sentences:  # found by offset, because tokenizing each alone would change tokens
                places = {encoding.char_to_token(start) for start in sentence_starts(text)}
                for place in sorted(filter(None, places), reverse=True):
                    ids.insert(place, self.mark_id)
            batch.append(ids)
        return batch


def require_utf8(text: str) -> str:
    try:
        text.encode()
    except UnicodeError:
        raise UserError(f"the text {text!a} is not UTF-8; pass it in a file") from None
    return text


def _is_plain_text(piece: Piece) -> bool:
    return isinstance(piece.content, str) and piece.target is None


def read_backend(path: Path) -> tokenizers.Tokenizer:
    try:
        return tokenizers.Tokenizer.from_buffer(path.read_bytes())
    except Exception as error:  # the library raises nothing narrower
        raise UserError(
            f"{path} is not a tokenizer ({error}); give a tokenizer.json or hf:NAME"
        ) from None
