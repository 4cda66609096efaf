"""`load`: a workdir as a model that generates and scores."""

import dataclasses
import functools
import logging
import os
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from lm_zoo import fields
from lm_zoo.config import Config
from lm_zoo.configs import ConfigLike, load_config
from lm_zoo.data.batches import Batch, bucket
from lm_zoo.data.config import DataConfig
from lm_zoo.data.corpus import tokenize
from lm_zoo.data.splits import Split, validation_split, whole_split
from lm_zoo.data.tokenizer import Tokenizer
from lm_zoo.decoding.decoder import Decoder
from lm_zoo.decoding.sampling import Sampling
from lm_zoo.errors import UserError, require
from lm_zoo.evaluation.perplexity import perplexity
from lm_zoo.models.build import build_module, parameter_shapes
from lm_zoo.objectives.cross_entropy import token_losses
from lm_zoo.objectives.next_token import NextToken
from lm_zoo.training import checkpoints
from lm_zoo.training.workdir import Workdir

log = logging.getLogger(__name__)

SCORING_TOKENS = {"cpu": 2048, "gpu": 32768, "tpu": 32768}  # in one batch


def load(
    model: str | os.PathLike[str],
    *,
    dtype: str = "auto",
    config: ConfigLike | None = None,
    step: int | None = None,
) -> "LanguageModel":
    """The newest checkpoint, or that of `step`. `config` is the file that registers own modules."""
    if config is not None:
        load_config(config)
    workdir = Workdir(model)
    saved = workdir.config()
    if (dtype, saved.dtype) != ("auto", "float32"):  # a float32 run stays one unless told
        fields.assign(saved, {"dtype": dtype})
        fields.check(saved)
    module = build_module(saved.model, saved.dtype)
    params = checkpoints.restore_params(workdir.checkpoints, parameter_shapes(module), step)
    return LanguageModel(module, jax.device_put(params), workdir.tokenizer(), saved, workdir)


@dataclasses.dataclass(eq=False, repr=False)
class LanguageModel:
    """`module.apply({"params": params}, tokens)` gives the logits."""

    module: nn.Module
    params: Any
    tokenizer: Tokenizer
    config: Config
    workdir: Workdir

    def generate(self, prompts: str | Sequence[str], **options: Any) -> Any:
        """The new text for one prompt, or a list for several. Options are `generate_ids`'s."""
        if isinstance(prompts, str):
            return self.generate([prompts], **options)[0]
        ids = [self.encode_prompt(prompt) for prompt in prompts]
        return list(map(self.decode_after, ids, self.generate_ids(ids, **options)))

    def generate_ids(
        self,
        prompts: Sequence[Sequence[int]],
        *,
        max_tokens: int = 100,
        temperature: float = 1.0,
        top_k: int = 0,
        top_p: float = 1.0,
        seed: int = 0,
        batch_size: int = 16,
    ) -> list[list[int]]:
        """Each prompt's new tokens, until `max_tokens` or the end of the document."""
        require(batch_size > 0, "batch_size must be at least 1")
        sampling, keys = Sampling(temperature, top_k, top_p), self._keys(prompts, max_tokens, seed)
        by_length = sorted(range(len(prompts)), key=lambda index: len(prompts[index]))
        outputs: dict[int, list[int]] = {}
        for start in range(0, len(prompts), batch_size):
            rows = by_length[start : start + batch_size]
            batch = [prompts[row] for row in rows]
            *_, new = self._decoder.continuations(
                self.params, batch, keys[rows], max_tokens, sampling
            )
            outputs.update(zip(rows, new, strict=True))
        return [outputs[row] for row in range(len(prompts))]

    def stream(
        self, prompt: str, *, max_tokens: int = 100, seed: int = 0, **sampling: Any
    ) -> Iterator[str]:
        """The text that `generate` gives, in pieces as it is made."""
        ids, shown, text = self.encode_prompt(prompt), 0, ""
        keys = self._keys([ids], max_tokens, seed)
        request = ([ids], keys, max_tokens, Sampling(**sampling))
        for (new,) in self._decoder.continuations(self.params, *request, report_every=2):
            text = self.decode_after(ids, new)
            whole = text.rstrip("\ufffd")  # a character's last bytes may be still to come
            yield whole[shown:]
            shown = max(shown, len(whole))
        yield text[shown:]

    def encode_prompt(self, prompt: str) -> list[int]:
        """An empty prompt starts a new document."""
        try:
            prompt.encode()
        except UnicodeError:
            raise UserError(f"the prompt {prompt!a} is not UTF-8; pass it in a file") from None
        return self.tokenizer.encode(prompt.replace("\r\n", "\n")) or [self.tokenizer.end_id]

    def decode_after(self, prompt: Sequence[int], new: Sequence[int]) -> str:
        """Decoded behind its prompt, because spacing depends on what came before."""
        return self.tokenizer.decode([*prompt, *new])[len(self.tokenizer.decode(prompt)) :]

    def score(self, texts: str | Sequence[str]) -> Any:
        """The log-probability of a text as the start of a document, or a list for several."""
        if isinstance(texts, str):
            return self.score([texts])[0]
        encoded = [[self.tokenizer.end_id, *self.tokenizer.encode(text)] for text in texts]
        self._require_fit([ids[1:] for ids in encoded], "text", "score it with perplexity()")
        by_length = sorted(range(len(texts)), key=lambda index: -len(encoded[index]))
        scores = [0.0] * len(texts)
        while by_length:
            padded = bucket(len(encoded[by_length[0]]) - 1, 16)
            length = min(padded, self.config.model.context)
            rows = np.zeros((min(8, self._scoring_rows(length)), length + 1), np.int32)
            chosen, by_length = by_length[: len(rows)], by_length[len(rows) :]
            for row, index in enumerate(chosen):
                rows[row, : len(encoded[index])] = encoded[index]
            losses = self._losses({"inputs": rows[:, :-1], "targets": rows[:, 1:]})
            for row, index in enumerate(chosen):
                scores[index] = -float(losses[row, : len(encoded[index]) - 1].sum(dtype=float))
        return scores

    def perplexity(
        self,
        data: str | os.PathLike[str] | list[str] | None = None,
        *,
        stride: int | None = None,
        limit: int | None = None,
        batch_size: int | None = None,
        reading: DataConfig | None = None,
    ) -> dict[str, float]:
        """On `data`, or on the run's validation split. `reading` defaults to the run's."""
        require(limit is None or limit > 0, "limit must be at least 1 document")
        seq_len = self.config.seq_len
        rows = self._scoring_rows(seq_len) if batch_size is None else batch_size
        if data is None:
            split = self.validation_split()
        else:
            source = list(map(os.fspath, data)) if isinstance(data, list) else os.fspath(data)
            reading = dataclasses.replace(reading or self.config.data, cache=None)
            split = whole_split("the data", source, reading)
        with tempfile.TemporaryDirectory() as scratch:
            split.config.cache, split.limit = scratch, limit
            tokens = tokenize(split, self.tokenizer)
            return perplexity(self._losses, tokens, self.tokenizer, seq_len, rows, stride, limit)

    def validation_split(self) -> Split:
        split = validation_split(dataclasses.replace(self.config.data, cache=None))
        require(
            split.key == self.workdir.text_keys()["data.valid"],
            f"{split.name} is not the text that this run had; name some to score with --data",
        )
        return split

    def _keys(self, prompts: Sequence[Sequence[int]], max_tokens: int, seed: int) -> np.ndarray:
        """Checks a request, and gives each prompt a key that follows from its place in the list."""
        require(max_tokens > 0, "max_tokens must be at least 1")
        require(seed >= 0, "seed must be 0 or more")
        self._require_fit(prompts, "prompt", "shorten it")
        context, size = self.config.model.context, self.tokenizer.vocab_size
        for prompt in prompts:
            known = len(prompt) and 0 <= min(prompt) <= max(prompt) < size
            require(known, f"a prompt must be one or more ids from 0 to {size - 1}")
        if any(len(prompt) + max_tokens > context + 1 for prompt in prompts):
            log.info("Past its context of %d tokens, the model sees only recent text", context)
        return np.random.SeedSequence(seed).generate_state(2 * len(prompts)).reshape(-1, 2)

    def _require_fit(self, encoded: Sequence[Sequence[int]], noun: str, way_out: str) -> None:
        context = self.config.model.context
        for number, ids in enumerate(encoded, 1):
            require(
                len(ids) <= context,
                f"{noun} {number} has {len(ids)} tokens and the model reads {context}; {way_out}",
            )

    def _scoring_rows(self, length: int) -> int:
        return max(1, SCORING_TOKENS[jax.default_backend()] // length)

    def _losses(self, batch: Batch) -> np.ndarray:
        return np.asarray(self._compiled_losses(self.params, batch["inputs"], batch["targets"]))

    @functools.cached_property
    def _compiled_losses(self) -> Any:
        objective = NextToken(self.config, self.module, self.tokenizer)

        def losses(params: Any, inputs_BT: jax.Array, targets_BT: jax.Array) -> jax.Array:
            features_BTD, output_layer = objective.features(params, inputs_BT)
            return token_losses(output_layer, features_BTD, targets_BT)

        return jax.jit(losses)

    @functools.cached_property
    def _decoder(self) -> Decoder:
        context, tokenizer = self.config.model.context, self.tokenizer
        return Decoder(self.module, context, tokenizer.vocab_size, tokenizer.end_id)
