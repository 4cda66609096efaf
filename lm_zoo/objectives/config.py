"""How text is windowed for word vectors, hidden from BERT, corrupted for BART, and aligned."""

import dataclasses

from lm_zoo.errors import require

# The loss takes so many tokens at once. Each chunk adds into the whole output matrix's gradient,
# so small chunks waste time.
CHUNK_TOKENS = {"cpu": 1024, "gpu": 8192, "tpu": 8192}


@dataclasses.dataclass(slots=True)
class VectorsConfig:
    window: int = 5  # words on either side; word2vec draws a reach up to this for each word
    subsample: float = 1e-3  # words commoner than about this share are thinned; 0 is off
    hierarchical: bool = False  # a Huffman tree's softmax, in place of negative sampling
    negatives: int = 5  # for each prediction
    stretch: int = 128  # neighbouring words that share their negatives
    shared_negatives: int = 16  # drawn for each stretch, and weighted to count as `negatives`
    block: int = 32  # words that go through one matrix product; it changes only the speed
    full_weight_at: float = 10.0  # GloVe's count from which a cell weighs 1

    def resolve(self) -> None:
        for name in (
            "window",
            "negatives",
            "stretch",
            "block",
            "shared_negatives",
            "full_weight_at",
        ):
            require(getattr(self, name) > 0, f"vectors.{name} must be above 0")
        require(self.stretch % self.block == 0, "vectors.block must divide vectors.stretch")
        require(self.window <= 100, "vectors.window must be at most 100")


@dataclasses.dataclass(slots=True)
class MaskingConfig:
    rate: float = 0.15  # of tokens, which are then predicted
    masked: float = 0.8  # of those, shown as [MASK]
    random: float = 0.1  # of those, shown as a random token; the rest are shown as they are
    whole_words: bool = False
    next_sentence: bool = True

    def resolve(self) -> None:
        require(0 < self.rate <= 1, "masking.rate must be above 0 and at most 1")
        require(self.masked + self.random <= 1, "masking.masked and .random add up to more than 1")


@dataclasses.dataclass(slots=True)
class NoiseConfig:
    """In the order in which they apply. Any of them may be combined."""

    permute_sentences: float = 1.0  # the chance that an example's sentences are shuffled
    rotate: float = 0.0  # the chance that it starts from a random token
    # Shares of the example's tokens.
    mask: float = 0.0
    delete: float = 0.0
    infill: float = 0.3  # in spans of Poisson length, each of which becomes one mask
    span_mean: float = 3.0

    @property
    def source_share(self) -> float:
        """The length of a corrupted text, against the original's."""
        return 1 - self.delete - self.infill + self.infill / self.span_mean

    def resolve(self) -> None:
        for name in ("permute_sentences", "rotate"):
            require(getattr(self, name) <= 1, f"noise.{name} is a chance, up to 1")
        require(
            self.mask + self.delete + self.infill <= 1,
            "noise.mask, .delete and .infill add up to more than 1",
        )
        require(self.span_mean >= 1, "noise.span_mean must be at least 1")


@dataclasses.dataclass(slots=True)
class FinetuneConfig:
    lm_weight: float = 0.0  # of a decoder's next-token loss, beside the task's
    regression: bool | None = None  # None is yes if the labels are numbers, and not all whole
    examples: int | None = None  # train on only so many, drawn at random
    held_out: float = 0.1  # the share that validates, where there is no data.valid
    stride: int = 128  # tokens between the windows of a long context
    longest_answer: int = 30  # in tokens
    pairs: bool | None = None  # derived: whether the examples have second texts
    # Derived: the rows that `batch_size` examples fill on average, and their length.
    rows: list[int] = dataclasses.field(default_factory=list)

    def resolve(self) -> None:
        for name in ("examples", "stride", "longest_answer"):
            require(getattr(self, name) != 0, f"finetune.{name} must be at least 1")
        require(0 < self.held_out < 1, "finetune.held_out is a share, between 0 and 1")


@dataclasses.dataclass(slots=True)
class DPOConfig:
    beta: float = 0.1  # a reward is this times the log of an answer's odds against the reference


@dataclasses.dataclass(slots=True)
class PPOConfig:
    """A rollout is `minibatches` x `batch_size` answers."""

    reward: str = ""  # a reward model, a classifier, or the name of a registered function
    label: str | None = None  # of a classifier: the one whose probability is the reward
    max_tokens: int = 128  # of an answer; the rest of seq_len is for its prompt
    prompt_words: int = 0  # take only the first so many of each text; 0 is all
    minibatches: int = 8
    passes: int = 1  # over each rollout
    drawn_at_once: int = 64  # answers; each has a cache

    kl_weight: float = 0.02
    clip: float = 0.2
    value_clip: float = 0.2
    value_weight: float = 0.1
    discount: float = 1.0
    gae_lambda: float = 0.95

    pretraining: str | list[str] | None = None  # PPO-ptx: text whose next-token loss is added
    pretraining_weight: float = 1.0
    pretraining_tokens: int = 256  # beside each answer

    def resolve(self) -> None:
        for name in ("max_tokens", "minibatches", "passes", "drawn_at_once", "pretraining_tokens"):
            require(getattr(self, name) > 0, f"ppo.{name} must be at least 1")
        for name in ("discount", "gae_lambda"):
            require(getattr(self, name) <= 1, f"ppo.{name} must be at most 1")
