"""From prompts and options to text: settings, framing, batching and streaming."""

import dataclasses
import functools
import logging
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from lm_zoo.config import Config
from lm_zoo.data.batches import require_fit
from lm_zoo.data.tokenizer import Tokenizer
from lm_zoo.decoding.beams import Beams
from lm_zoo.decoding.config import DecodingConfig
from lm_zoo.decoding.decoder import Decoder, prompt_keys
from lm_zoo.decoding.kept import KeptCache
from lm_zoo.decoding.reading import Reader
from lm_zoo.decoding.sampling import Sampling
from lm_zoo.decoding.search import Rules, Search
from lm_zoo.errors import require, suggestion
from lm_zoo.models.roles import roles
from lm_zoo.progress import progress_bar

log = logging.getLogger(__name__)

Ids = Sequence[int]


class Writer:
    """Options are the fields of `DecodingConfig`; one that is None takes the model's own value."""

    def __init__(
        self, module: nn.Module, params: Any, tokenizer: Tokenizer, config: Config, jit: Any
    ) -> None:
        require(
            hasattr(module, "features"),
            "this model reads text and does not write it; `predict` or `embed` may serve",
        )
        self.params, self.tokenizer, self.defaults = params, tokenizer, config.decoding
        self.reader = Reader(module, config.model.context, tokenizer.vocab_size, tokenizer.end_id)
        self.decoder = Decoder(self.reader, jit)

    def encode(self, prompts: Sequence[str], truncate: bool = False) -> list[list[int]]:
        """An empty prompt starts a new document."""
        return self.encode_within(prompts, self.reader.context if truncate else sys.maxsize)[0]

    def encode_within(self, prompts: Sequence[str], length: int) -> tuple[list[list[int]], int]:
        """Also how many were cut, which keeps a source's start and a prompt's end."""
        tokenizer, has_encoder = self.tokenizer, self.reader.has_encoder
        opening, closing = [tokenizer.end_id] * self.defaults.start_prompts, []
        if has_encoder:
            opening, closing = tokenizer.opening, [tokenizer.end_id]
        room = length - len(opening) - len(closing)
        encoded = [tokenizer.encode_typed(prompt) for prompt in prompts]
        if cut := sum(len(ids) > room for ids in encoded):
            log.warning("%d of %d prompts were cut to the model's context", cut, len(encoded))
            encoded = [ids[:room] if has_encoder else ids[-room:] for ids in encoded]
        return [[*opening, *ids, *closing] or [tokenizer.end_id] for ids in encoded], cut

    def decode(self, prompt: Ids, new: Ids) -> str:
        """A continuation is decoded behind its prompt, on which its spacing depends."""
        if self.reader.has_encoder:
            return self.tokenizer.decode(new, controls=False)
        return self.tokenizer.decode([*prompt, *new])[len(self.tokenizer.decode(prompt)) :]

    def write(
        self, prompts: Sequence[Ids], *, seed: int = 0, batch_size: int = 16, **options: Any
    ) -> list[list[int]]:
        """Each prompt's new tokens. An empty source gives nothing."""
        require(batch_size > 0, "batch_size must be at least 1")
        settings = self.settings(options)
        keys, limits = self._keys(prompts, seed), self._limits(prompts, settings)
        search, rules = self._search(settings), self._rules(settings)
        empty = [*self.tokenizer.opening, self.tokenizer.end_id] if self.reader.has_encoder else []
        wanted = [row for row, prompt in enumerate(prompts) if list(prompt) != empty]
        request = ([prompts[row] for row in wanted], keys[wanted], [limits[row] for row in wanted])
        params = self._params_for(min(batch_size, len(wanted)) * search.width)
        outputs: dict[int, list[int]] = {}
        with progress_bar("Generating", len(wanted)) as report:
            for at, new in self.decoder.finished(params, *request, search, rules, batch_size):
                outputs[wanted[at]] = new
                report(len(outputs), "texts")
        self._warn_of_cuts([limits[row] - len(new) for row, new in outputs.items()], rules)
        return [outputs.get(row, []) for row in range(len(prompts))]

    def stream(
        self, prompt: Ids, *, seed: int = 0, kept: KeptCache | None = None, **options: Any
    ) -> Iterator[str]:
        settings, shown, text = self.settings(options), 0, ""
        if settings.beams > 1:  # the best text may change until the end
            yield self.decode(prompt, self.write([prompt], **options)[0])
            return
        request = ([prompt], self._keys([prompt], seed), self._limits([prompt], settings))
        search, rules = self._search(settings), self._rules(settings)
        for (new,) in self.decoder.continuations(
            self._params_for(1), *request, search, rules, 2, kept=kept
        ):
            text = self.decode(prompt, new)
            whole = text.rstrip("\ufffd")  # a character's last bytes may be still to come
            yield whole[shown:]
            shown = max(shown, len(whole))
        yield text[shown:]
        self._warn_of_cuts([request[2][0] - len(new)], rules)

    def settings(self, options: dict[str, Any]) -> DecodingConfig:
        """Asking for a way to sample turns off the model's own beams, and its greed."""
        given = {name: value for name, value in options.items() if value is not None}
        known = [field.name for field in dataclasses.fields(DecodingConfig)]
        for name in given:
            require(name in known, f"{name} is not an option; {suggestion(name, known)}")
        filters = given.get("top_k", 0) != 0 or given.get("top_p", 1) != 1
        require(
            given.get("beams", 1) == 1 or not given.get("temperature", filters),
            "beam search draws nothing, so give beams without temperature, top_k or top_p",
        )
        implied: dict[str, Any] = {"beams": 1} if filters or "temperature" in given else {}
        implied |= {"temperature": self.defaults.temperature or 1.0} if filters else {}
        settings = dataclasses.replace(self.defaults, **(implied | given))
        settings.resolve()
        return settings

    def _params_for(self, rows: int) -> Any:
        """A CPU multiplies one row in float32, and a user's own layers may too."""
        module: Any = self.reader.module
        is_ours = module.config.kind in ("gpt", "encoder_decoder")
        is_ours &= module.config.attention == "standard"
        is_rounded = is_ours and (rows > 1 or jax.default_backend() != "cpu")
        return self._rounded_params if is_rounded else self.params

    @functools.cached_property
    def _rounded_params(self) -> Any:
        """The matrices as the products take them, so that no call rounds them again."""
        dtype = self.reader.module.dtype
        return jax.tree.map(
            lambda x, role: x.astype(dtype) if role == "matrix" else x,
            *(self.params, roles(self.params)),
        )

    def _warn_of_cuts(self, spare_tokens: list[int], rules: Rules) -> None:
        """A decoder is expected to run to its limit, and a translation is not."""
        cut = sum(spare <= rules.force_end for spare in spare_tokens)
        if self.reader.has_encoder and cut:
            log.warning("%d of %d outputs ran to max_tokens or the context", cut, len(spare_tokens))

    def _search(self, settings: DecodingConfig) -> Search:
        if settings.beams == 1:
            return Sampling(settings.temperature, settings.top_k, settings.top_p)
        return Beams(
            settings.beams, settings.length_penalty, settings.length_offset, settings.early_stopping
        )

    def _rules(self, settings: DecodingConfig) -> Rules:
        end_ids = [self.tokenizer.end_id] if settings.end_ids is None else settings.end_ids
        return Rules(
            tuple(end_ids),
            settings.min_tokens,
            min(settings.no_repeat_ngram, self.reader.context),
            settings.first_id,
            settings.force_end,
        )

    def _limits(self, prompts: Sequence[Ids], settings: DecodingConfig) -> list[int]:
        context, least = self.reader.context, settings.min_tokens
        if self.reader.has_encoder:
            return [
                min(context, settings.max_tokens or max(least, 2 * len(source) + 50))
                for source in prompts
            ]
        limit = settings.max_tokens or max(least, 100)
        if any(len(prompt) + limit > context + 1 for prompt in prompts):
            log.info("Past its context of %d tokens, the model sees only recent text", context)
        return [limit] * len(prompts)

    def _keys(self, prompts: Sequence[Ids], seed: int) -> np.ndarray:
        """It checks the prompts first."""
        require(seed >= 0, "seed must be 0 or more")
        require_fit(prompts, self.reader.context, "prompt", "shorten it, or cut it with --truncate")
        size = self.tokenizer.vocab_size
        for prompt in prompts:
            known = len(prompt) and 0 <= min(prompt) <= max(prompt) < size
            require(known, f"a prompt must be one or more ids from 0 to {size - 1}")
        return prompt_keys(seed, len(prompts))
