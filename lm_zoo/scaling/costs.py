"""A run's parameters and FLOPs: by arithmetic for the zoo's own parts, and traced for a user's."""

import copy
import functools

from lm_zoo.config import Config
from lm_zoo.scaling import accounting

_KIND_FOR = {"next_token": "gpt", "masked_lm": "bert"}
_KIND_FOR |= dict.fromkeys(("denoising", "translation"), "encoder_decoder")


class Costs:
    """Of a resolved config that knows its vocabulary. The zoo's own models need no JAX."""

    def __init__(self, config: Config) -> None:
        self.config, model = config, config.model
        self._is_ours = model.kind in _KIND_FOR.values() and model.attention == "standard"
        self._is_ours |= not model.is_transformer
        self.flops_per_token = functools.cache(self._flops_per_token)

    @property
    def parameters(self) -> int:
        return self._parameters[0]

    @property
    def non_embedding_parameters(self) -> int:
        return self._parameters[0] - self._parameters[1]

    def flops(self, first_step: int = 0) -> float:
        """Of the run's steps from that one on."""
        return float(
            sum(
                len(range(max(span.start, first_step), span.stop))
                * (phase.batch_size * phase.seq_len * self.flops_per_token(phase.seq_len))
                for span, phase in self.config.timeline().phases
            )
        )

    @functools.cached_property
    def _parameters(self) -> tuple[int, int]:
        model = self.config.model
        if self._is_ours:
            return accounting.count_parameters(model), accounting.count_embeddings(model)
        from lm_zoo.scaling import tracing

        return tracing.count_parameters(model)

    def _flops_per_token(self, seq_len: int) -> int:
        config = self.config
        is_known = config.objective in _KIND_FOR or not config.model.is_transformer
        if config.reads_examples or (self._is_ours and is_known):
            return accounting.flops_per_token(config, seq_len)
        from lm_zoo.scaling import tracing

        traced = tracing.flops_per_token(config, seq_len)
        if config.objective not in _KIND_FOR:
            return round(traced)
        # Measured against our own model, so that both keep the papers' conventions.
        ours = copy.deepcopy(config)
        ours.model.kind, ours.model.attention = _KIND_FOR[config.objective], "standard"
        ours.model.resolve(config.seq_len)
        share = traced / tracing.flops_per_token(ours, seq_len)
        return round(share * accounting.flops_per_token(ours, seq_len))
