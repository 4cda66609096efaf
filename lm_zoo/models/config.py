"""The fields on which papers differ. The defaults are GPT-2's."""

import dataclasses
from typing import Literal

from lm_zoo.errors import require

DType = Literal["auto", "bfloat16", "float32"]

WIDTH_PER_LAYER = 64
HEAD_SIZE = 64
BERT_PARTS = ("pooler", "masked_head", "sentence_head")
# These shape a run, or the derivation of a size, and not what given weights compute.
RECIPE_FIELDS = {"dropout", "attention_dropout", "remat", "scan", "init"}
RECIPE_FIELDS |= {"hidden_ratio", "hidden_multiple", "init_scale", "task_width"}
BEFORE_TRANSFORMERS = ("ngram", "nplm", "vectors", "recurrent", "seq2seq", "elmo")
FROZEN_BACKBONES = ("vectors", "elmo")  # a task trains only the layers that it adds to these
TRANSLATORS = ("encoder_decoder", "seq2seq")
GATES = {"elman": 1, "gru": 3, "lstm": 4}
LETTERS, LETTER_WIDTH, HIGHWAYS = 256, 16, 2  # ELMo's
UNLIMITED = 2**16  # the context of a model that has no positions


@dataclasses.dataclass(slots=True)
class ModelConfig:
    """A size left at 0 is derived by `resolve`, so `layers` alone can size a model."""

    kind: str = "gpt"  # gpt, bert, encoder_decoder, BEFORE_TRANSFORMERS, or a registered one
    attention: str = "standard"

    layers: int = 12
    encoder_layers: int = 0  # of an encoder-decoder: layers
    width: int = 0  # 64 x layers
    heads: int = 0  # width / 64
    kv_heads: int = 0  # heads
    head_size: int = 0  # width / heads
    hidden_width: int = 0  # hidden_ratio x width, rounded up to hidden_multiple
    hidden_ratio: float = 4.0
    hidden_multiple: int = 1
    vocab_size: int = 0  # the tokenizer's
    context: int = 0  # seq_len

    norm: Literal["layer", "rms"] = "layer"
    norm_place: Literal["pre", "post"] = "pre"  # pre also has a norm after the last block
    norm_scale: bool = True
    norm_epsilon: float = 1e-5
    activation: Literal["gelu_tanh", "gelu", "relu", "relu2", "swiglu"] = "gelu_tanh"
    parallel_block: bool = False  # attention and the feed-forward layer read one norm's output
    positions: Literal["learned", "sinusoidal", "rope", "none"] = "learned"
    position_offset: int = 0  # unused rows at the top of a learned table
    rope_base: float = 10_000.0
    window: int | None = None  # tokens that a query sees, itself included
    alternate_window: bool = False  # the first layer sees everything, and every other one after it
    bias: bool = True
    tie_embeddings: bool = True
    qk_norm: bool = False
    scale_embeddings: bool = False  # times the root of the width
    scale_logits: bool = False  # divided by the root of the width
    embedding_norm: bool = False
    embedding_shortcut: bool = False  # each block reads a learned mix of its input and x0
    value_residual: bool = False  # each block mixes its values with the first block's
    logit_cap: float | None = None
    init: Literal["gpt2", "zero", "normal", "fan_in", "glorot", "uniform"] = "gpt2"  # see layers.py
    init_scale: float = 0.1  # how far from 0 a uniform weight may start
    # muP: rates and scales are those of this width, and carry over to any other.
    mup_width: int | None = None

    # BERT's alone. A published checkpoint may lack any of its three last parts.
    segment_types: int = 2
    pooler: bool = True
    masked_head: bool = True
    sentence_head: bool = True

    # Counted n-grams, and NPLM.
    order: int = 5
    smoothing: Literal["mle", "laplace", "katz", "jelinek_mercer", "kneser_ney"] = "kneser_ney"
    add_k: float = 1.0  # Laplace's
    discount_fallback: bool = False  # fixed discounts, where Kneser-Ney's cannot be estimated
    direct: bool = False  # NPLM's connections from the words straight to the output

    # Recurrent layers have `hidden_width` units, or else `width`, which is that of the embeddings.
    cell: Literal["elman", "gru", "lstm"] = "lstm"
    alignment_width: int = 0  # of seq2seq's attention; 0 is none, and the source is read backwards
    # ELMo's.
    filters: list[int] = dataclasses.field(default_factory=list)  # over 1, 2, ... letters
    word_bytes: int = 50  # the most that are read, with a mark at either end
    predicted_words: int = 0  # the commonest so many, with the rest as one; 0 is all

    # What fine-tuning adds. With no labels, a classifier predicts a number.
    task_head: Literal["none", "classify", "choose", "tag", "qa"] = "none"
    labels: list[str] = dataclasses.field(default_factory=list)
    both_orders: bool = False  # a pair is read both ways, as GPT-1 reads for similarity
    task_width: int = 128  # of the LSTM each way that reads a frozen backbone
    value_head: bool = False  # PPO's, which is left behind when the model is opened

    dropout: float = 0.0
    attention_dropout: float | None = None  # follows `dropout`
    remat: bool = False  # recompute each block in the backward pass, to save memory
    scan: bool | None = None  # compile one block and loop over it; None is yes above 12 layers

    @property
    def is_transformer(self) -> bool:
        return self.kind not in BEFORE_TRANSFORMERS

    @property
    def is_decoder(self) -> bool:
        """A Transformer that reads only from left to right."""
        return self.is_transformer and self.kind not in ("bert", "encoder_decoder")

    @property
    def feature_width(self) -> int:
        """Of the output layer's input."""
        if self.kind == "nplm":
            return self.hidden_width + self.direct * (self.order - 1) * self.width
        is_plain = self.kind == "recurrent" or (self.kind == "seq2seq" and not self.alignment_width)
        return self.hidden_width if is_plain else self.width

    @property
    def is_frozen(self) -> bool:
        """Whether only the task's head is trained."""
        return self.kind in FROZEN_BACKBONES and self.task_head != "none"

    @property
    def is_word_vectors(self) -> bool:
        """Bare ones, with no task's head on them."""
        return self.kind == "vectors" and self.task_head == "none"

    @property
    def outputs(self) -> int:
        """The words that the output layer chooses among."""
        return min(self.vocab_size, self.predicted_words or self.vocab_size)

    @property
    def scanned(self) -> bool:
        return self.layers + self.encoder_layers > 12 if self.scan is None else self.scan

    @property
    def has_output_matrix(self) -> bool:
        """One of its own, that is. A task's head replaces it."""
        return not self.tie_embeddings and self.task_head == "none"

    @property
    def base_width(self) -> int:
        """The width that a recipe's scales are for."""
        return self.mup_width or self.width

    @property
    def widening(self) -> float:
        return self.width / self.mup_width if self.mup_width else 1.0

    def _resolve_early(self) -> None:
        self.heads, self.context = self.heads or 1, self.context or UNLIMITED
        self.hidden_width = self.hidden_width or self.width
        least = 1 + (self.kind == "nplm")
        require(least <= self.order <= 64, f"model.order must be from {least} to 64")
        require(self.add_k > 0, "model.add_k must be above 0; model.smoothing=mle adds nothing")
        for name in ("mup_width", "encoder_layers", "remat", "window"):
            require(not getattr(self, name), f"model.{name} is only for Transformers")
        require(
            self.kind != "elmo" or (self.filters and all(self.filters)),
            "model.filters must count the filters over 1, 2, ... letters, such as [32,32,64]",
        )
        require(
            self.word_bytes >= max(3, len(self.filters)),
            "model.word_bytes must be at least 3, and as wide as the widest filter",
        )
        require(self.kind != "elmo" or self.cell == "lstm", "ELMo's model.cell must be lstm")
        require(self.task_width > 0, "model.task_width must be at least 1")
        require(
            not self.predicted_words or (self.kind == "elmo" and self.predicted_words > 2),
            "model.predicted_words is for ELMo, and at least 3",
        )
        require(
            not self.tie_embeddings or self.kind not in ("nplm", "elmo", "vectors"),
            f"a {self.kind} model cannot tie its embeddings; set model.tie_embeddings=false",
        )
        require(
            not self.tie_embeddings or self.kind == "ngram" or self.feature_width == self.width,
            "model.tie_embeddings needs model.hidden_width to be model.width",
        )

    def resolve(self, seq_len: int) -> None:
        require(self.hidden_multiple > 0, "model.hidden_multiple must be at least 1")
        self.width = self.width or WIDTH_PER_LAYER * self.layers
        if not self.is_transformer:
            self._resolve_early()
        self.heads = self.heads or max(1, self.width // HEAD_SIZE)
        self.kv_heads = self.kv_heads or self.heads
        hidden_width = int(self.hidden_ratio * self.width)
        self.hidden_width = self.hidden_width or hidden_width + -hidden_width % self.hidden_multiple
        self.context = self.context or seq_len
        if self.kind == "encoder_decoder":
            self.encoder_layers = self.encoder_layers or self.layers
        if self.attention_dropout is None:
            self.attention_dropout = self.dropout

        require(self.layers > 0, "model.layers must be at least 1")
        require(self.hidden_width > 0, "model.hidden_ratio leaves no hidden width; raise it")
        require(self.window != 0, "model.window must be at least 1, or None for no window")
        require(self.logit_cap != 0, "model.logit_cap must be above 0, or None for no cap")
        require(self.mup_width != 0, "model.mup_width must be at least 1, or None for no muP")
        require(self.dropout < 1, "model.dropout must be below 1")
        require(self.attention_dropout < 1, "model.attention_dropout must be below 1")
        require(
            self.head_size or self.width % self.heads == 0,
            f"model.width ({self.width}) must be a multiple of model.heads ({self.heads})",
        )
        self.head_size = self.head_size or self.width // self.heads
        require(
            self.heads % self.kv_heads == 0,
            f"model.heads ({self.heads}) must be a multiple of model.kv_heads ({self.kv_heads})",
        )
        require(
            self.positions != "rope" or self.head_size % 2 == 0,
            f"RoPE turns pairs, so model.head_size ({self.head_size}) must be even",
        )
        require(
            not self.parallel_block or self.norm_place == "pre",
            "model.parallel_block needs model.norm_place=pre",
        )
        require(self.pooler or not self.sentence_head, "model.sentence_head needs model.pooler")
        require(self.segment_types > 0, "model.segment_types must be at least 1")
        require(
            seq_len <= self.context,
            f"seq_len ({seq_len}) must not exceed model.context ({self.context})",
        )
