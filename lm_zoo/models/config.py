"""The fields on which Transformer papers differ. The defaults are GPT-2's."""

import dataclasses
from typing import Literal

from lm_zoo.errors import require

DType = Literal["auto", "bfloat16", "float32"]

WIDTH_PER_LAYER = 64
HEAD_SIZE = 64


@dataclasses.dataclass(slots=True)
class TransformerConfig:
    """A size left at 0 is derived by `resolve`, so `layers` alone can size a model."""

    kind: str = "gpt"
    attention: str = "standard"

    layers: int = 12
    width: int = 0  # 64 x layers
    heads: int = 0  # width / 64
    kv_heads: int = 0  # heads
    hidden_width: int = 0  # 4 x width
    vocab_size: int = 0  # the tokenizer's
    context: int = 0  # seq_len

    norm: Literal["layer", "rms"] = "layer"
    norm_scale: bool = True
    norm_epsilon: float = 1e-5
    activation: Literal["gelu_tanh", "gelu", "relu", "relu2"] = "gelu_tanh"
    positions: Literal["learned", "rope", "none"] = "learned"
    rope_base: float = 10_000.0
    window: int | None = None  # tokens that a query sees, itself included
    bias: bool = True
    tie_embeddings: bool = True
    qk_norm: bool = False
    embedding_norm: bool = False
    embedding_shortcut: bool = False  # each block reads a learned mix of its input and x0
    value_residual: bool = False  # each block mixes its values with the first block's
    logit_cap: float | None = None
    init: Literal["gpt2", "zero"] = "gpt2"

    dropout: float = 0.0
    attention_dropout: float | None = None  # follows `dropout`
    remat: bool = False  # recompute each block in the backward pass, to save memory

    @property
    def head_size(self) -> int:
        return self.width // self.heads

    def resolve(self, seq_len: int) -> None:
        self.width = self.width or WIDTH_PER_LAYER * self.layers
        self.heads = self.heads or max(1, self.width // HEAD_SIZE)
        self.kv_heads = self.kv_heads or self.heads
        self.hidden_width = self.hidden_width or 4 * self.width
        self.context = self.context or seq_len
        if self.attention_dropout is None:
            self.attention_dropout = self.dropout

        require(self.layers > 0, "model.layers must be at least 1")
        require(self.window != 0, "model.window must be at least 1, or None for no window")
        require(self.logit_cap != 0, "model.logit_cap must be above 0, or None for no cap")
        require(self.dropout < 1, "model.dropout must be below 1")
        require(self.attention_dropout < 1, "model.attention_dropout must be below 1")
        require(
            self.width % self.heads == 0,
            f"model.width ({self.width}) must be a multiple of model.heads ({self.heads})",
        )
        require(
            self.heads % self.kv_heads == 0,
            f"model.heads ({self.heads}) must be a multiple of model.kv_heads ({self.kv_heads})",
        )
        require(
            self.positions != "rope" or self.head_size % 2 == 0,
            f"RoPE turns pairs, so model.width / model.heads ({self.head_size}) must be even",
        )
        require(
            seq_len <= self.context,
            f"seq_len ({seq_len}) must not exceed model.context ({self.context})",
        )
