"""What every opened model has in common. It needs no JAX, and refuses what a family cannot do."""

import contextlib
import dataclasses
import functools
import os
import tempfile
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from lm_zoo.config import Config
from lm_zoo.data.config import DataConfig
from lm_zoo.data.corpus import tokenize
from lm_zoo.data.shards import TokenStream
from lm_zoo.data.splits import Split, validation_split, whole_split
from lm_zoo.data.tokenizer import Tokenizer, require_utf8
from lm_zoo.errors import UserError, require
from lm_zoo.evaluation.config import REWRITING, default_reading, eval_config, own_task, suits
from lm_zoo.training.workdir import Workdir

if TYPE_CHECKING:
    from lm_zoo.decoding.writer import Writer
    from lm_zoo.evaluation.continuations import Continuations

Data = str | os.PathLike[str] | list[str] | None


def as_source(data: Data) -> str | list[str]:
    return list(map(os.fspath, data)) if isinstance(data, list) else os.fspath(data or "")


class Trained:
    config: Config
    origin: Any  # a Workdir, a HubModel or a file's path; None inside a run

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        return self.origin.tokenizer()

    @functools.cached_property
    def writer(self) -> "Writer":
        """Generation in token ids."""
        raise UserError("this model writes no text; `embed` gives its vectors")

    @functools.cached_property
    def continuations(self) -> "Continuations":
        """The scores of endings, in token ids."""
        raise UserError("this model scores no text; `embed` gives its vectors")

    def generate(
        self, prompts: str | Sequence[str], *, truncate: bool = False, **options: Any
    ) -> Any:
        """The new text for one prompt, or a list for several.

        Options are `seed`, `batch_size` and the fields of `DecodingConfig`.
        """
        if isinstance(prompts, str):
            return self.generate([prompts], truncate=truncate, **options)[0]
        ids = self.writer.encode(prompts, truncate)
        return list(map(self.writer.decode, ids, self.writer.write(ids, **options)))

    def stream(self, prompt: str, *, truncate: bool = False, **options: Any) -> Iterator[str]:
        """The text that `generate` gives, in pieces as it is made."""
        return self.writer.stream(self.writer.encode([prompt], truncate)[0], **options)

    def predict(self, texts: Any, *others: Any, **options: Any) -> Any:
        raise UserError("this model has no head and fills no masks; use `generate` or `embed`")

    def chat(self, system: str | None = None, **options: Any) -> Any:
        raise UserError("only a decoder, such as a GPT, can chat")

    def embed(self, texts: str | Sequence[str], layer: int | None = None) -> Any:
        """A text's `tokens` and their `vectors`, or a list of those for several."""
        if isinstance(texts, str):
            return self.embed([texts], layer)[0]
        return self._embed(list(map(require_utf8, texts)), layer)

    def evaluate(
        self,
        task: str | None = None,
        data: Data = None,
        *,
        reading: DataConfig | None = None,
        **options: Any,
    ) -> dict[str, Any]:
        """Any task of `eval`, by default the model's own. Options are those of `EvalConfig`."""
        from lm_zoo.evaluation.tasks import open_task

        task = task or own_task(self.config)
        data = data or (self.config.data.valid if task in REWRITING else None)
        reading = reading or default_reading(task, self.config.data)
        config = eval_config(task, {"data": data, **options}, reading)
        require(
            suits(task, self.config.model),
            f"this model cannot do {task}; try --task={own_task(self.config)}",
        )
        found = open_task(config)(self)
        if not config.items:
            found.pop("items", None)
        if "shots" in found:  # which `report` draws by
            found |= {"model": self.origin.name, "task": task, "data": config.data}
            found["parameters"] = self.count_parameters()
        return found

    def count_parameters(self) -> int:
        raise NotImplementedError

    def validation_split(self) -> Split:
        keys = self.origin and self._text_keys()
        require(
            self.config.data.validates and not self.config.reads_examples,
            "this run held out no text; name some with --data",
        )
        split = validation_split(dataclasses.replace(self.config.data, cache=None))
        require(
            not keys or split.key == keys["data.valid"],
            f"{split.name} is not the text that this run had; name some to score with --data",
        )
        return split

    def _embed(self, texts: Sequence[str], layer: int | None) -> list[dict[str, Any]]:
        raise UserError("only word vectors, ELMo and BERT embed a text")

    def _text_keys(self) -> dict[str, str]:
        if not isinstance(self.origin, Workdir):
            raise UserError(f"{self.origin.name} has no validation text; name some with --data")
        return self.origin.text_keys()

    @contextlib.contextmanager
    def _tokens(
        self, data: Data, limit: int | None, reading: DataConfig | None
    ) -> Iterator[TokenStream]:
        require(limit is None or limit > 0, "limit must be at least 1 document")
        if data is None:
            split = self.validation_split()
        else:
            reading = dataclasses.replace(reading or self.config.data, cache=None)
            split = whole_split("the data", as_source(data), reading)
        with tempfile.TemporaryDirectory() as scratch:
            split.config.cache, split.limit, split.is_scratch = scratch, limit, True
            # An n-gram model's result says how many words were unknown.
            yield tokenize(split, self.tokenizer, any_unknown=self.config.model.kind == "ngram")
