"""Text to tokens and back, through `tokenizers`. Text never turns into a control token."""

import array
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tokenizers

from lm_zoo.data import hub
from lm_zoo.data.documents import Piece, ends_word
from lm_zoo.errors import UserError, require

# A word-level vocabulary's control tokens hold spaces, so that no word can be one.
END_OF_TEXT, END_OF_WORDS = "<|endoftext|>", "<end of text>"
_USUAL_END_TOKENS = (END_OF_TEXT, END_OF_WORDS, "<|end_of_text|>", "</s>", "<eos>", "[SEP]")


class Tokenizer:
    """`backend` is the `tokenizers.Tokenizer`; `end_id` stands before every document."""

    def __init__(self, backend: tokenizers.Tokenizer, end_token: str | None = None) -> None:
        backend.no_truncation()
        backend.no_padding()
        backend.encode_special_tokens = True  # that is, as ordinary text
        special = {token.content: id_ for id_, token in backend.get_added_tokens_decoder().items()}
        end_token = end_token or next((name for name in _USUAL_END_TOKENS if name in special), "")
        require(
            end_token in special,
            f"set tokenizer.end_token to the special token that separates documents, one of "
            f"{sorted(special)[:20]}",
        )
        self.backend, self.end_token = backend, end_token
        self.end_id = special[end_token]
        self.vocab_size: int = max(backend.get_vocab().values()) + 1
        self._word_length = len(self.encode("a"))

    @classmethod
    def open(cls, name: str | Path, end_token: str | None = None) -> "Tokenizer":
        """From hf:NAME, a tokenizer.json, or a folder that holds one."""
        if str(name).startswith("hf:"):
            path = hub.fetch_model_file(str(name).removeprefix("hf:"), "tokenizer.json")
        else:
            path = Path(name).expanduser()
            path = path / "tokenizer.json" if path.is_dir() else path
        try:
            backend = tokenizers.Tokenizer.from_file(str(path))
        except Exception as error:  # the library raises nothing narrower
            raise UserError(
                f"{path} is not a tokenizer ({error}); give a tokenizer.json or hf:NAME"
            ) from None
        return cls(backend, end_token)

    def encode(self, text: str) -> list[int]:
        return self._encode_batch([text])[0]

    def decode(self, ids: Sequence[int]) -> str:
        return self.backend.decode(list(ids), skip_special_tokens=False)

    def encode_pieces(self, pieces: Sequence[Piece]) -> np.ndarray:
        """The tokens that the pieces' whole documents have, each document after an `end_id`."""
        # A piece cut after a word is read after a stand-in word, or it would pass for the start
        # of a text, which some tokenizers mark.
        texts = [(text, starts) for text, starts in pieces if isinstance(text, str)]
        after_word = [not starts and ends_word(text) for text, starts in texts]
        inputs = ["a" * after + text for after, (text, _) in zip(after_word, texts, strict=True)]
        encoded = zip(self._encode_batch(inputs), after_word, strict=True)

        tokens = array.array("I")  # takes Python's integers several times faster than NumPy does
        for content, starts_document in pieces:
            if isinstance(content, str):
                ids, after = next(encoded)
                ids[: after * self._word_length] = [self.end_id] * starts_document
                tokens.fromlist(ids)
            else:
                tokens.frombytes(content.astype(np.uint32).tobytes())
        return np.frombuffer(tokens, np.uint32)

    def _encode_batch(self, texts: list[str]) -> list[list[int]]:
        batch = [e.ids for e in self.backend.encode_batch_fast(texts, add_special_tokens=False)]
        for index, text in enumerate(texts):
            # Some vocabularies list the end token as an ordinary piece too: part its letters.
            if self.end_token in text and self.end_id in batch[index] and text != self.end_token[0]:
                cut = text.index(self.end_token) + 1
                batch[index] = self.encode(text[:cut]) + self.encode(text[cut:])
        return batch
