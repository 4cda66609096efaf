"""A run is a config: this one, composed of those that sit beside the code that reads them."""

import copy
import dataclasses
import math
from typing import Any

from lm_zoo import fields
from lm_zoo.data.config import DataConfig, TokenizerConfig
from lm_zoo.decoding.config import DecodingConfig
from lm_zoo.errors import require
from lm_zoo.evaluation.config import ALIGNING, LABELLED
from lm_zoo.models.config import DType, ModelConfig
from lm_zoo.objectives.config import (
    DPOConfig,
    FinetuneConfig,
    MaskingConfig,
    NoiseConfig,
    PPOConfig,
    VectorsConfig,
)
from lm_zoo.phases import Phase, PhaseConfig, Timeline, list_phases
from lm_zoo.sweeps.config import SweepConfig
from lm_zoo.training.config import OptimizerConfig, ParallelConfig, ReferenceCurve

DURATIONS = ("steps", "epochs", "tokens", "tokens_per_parameter")


@dataclasses.dataclass(slots=True)
class Config:
    model: ModelConfig = dataclasses.field(default_factory=ModelConfig)
    data: DataConfig = dataclasses.field(default_factory=DataConfig)
    tokenizer: TokenizerConfig = dataclasses.field(default_factory=TokenizerConfig)
    optimizer: OptimizerConfig = dataclasses.field(default_factory=OptimizerConfig)
    parallel: ParallelConfig = dataclasses.field(default_factory=ParallelConfig)
    decoding: DecodingConfig = dataclasses.field(default_factory=DecodingConfig)
    sweep: SweepConfig = dataclasses.field(default_factory=SweepConfig)  # `train` ignores it
    init: str | None = None  # a model whose shape, weights and tokenizer this run starts from
    seed: int = 0

    # Or truncated, two_way, masked_lm, denoising, translation; cbow, skipgram, glove; classify,
    # choose, tag, qa; sft, reward, dpo, ppo; or a registered one.
    objective: str = "next_token"
    vectors: VectorsConfig = dataclasses.field(default_factory=VectorsConfig)  # word2vec, GloVe
    masking: MaskingConfig = dataclasses.field(default_factory=MaskingConfig)  # for masked_lm
    noise: NoiseConfig = dataclasses.field(default_factory=NoiseConfig)  # for denoising
    finetune: FinetuneConfig = dataclasses.field(default_factory=FinetuneConfig)  # for examples
    dpo: DPOConfig = dataclasses.field(default_factory=DPOConfig)
    ppo: PPOConfig = dataclasses.field(default_factory=PPOConfig)
    chat_template: str | None = None  # in Jinja, as transformers' are; None is init's, or ours
    label_smoothing: float = 0.0
    z_loss: float = 0.0

    # Setting one of these clears the others.
    steps: int | None = None
    epochs: float | None = None
    tokens: int | None = None
    tokens_per_parameter: float | None = None

    batch_size: int = 8  # rows a step, or labelled examples, over all devices
    seq_len: int = 256
    phases: PhaseConfig = dataclasses.field(default_factory=PhaseConfig)
    micro_batch_size: int | None = None  # the most rows that a device takes at once
    dtype: DType = "auto"  # of products; weights and optimizer state are always float32

    log_every: int = 10  # steps; the last is always logged, evaluated and saved
    eval_every: int = 1000  # 0 is only at the end
    eval_tokens: int | None = None  # None is the whole validation split
    evaluations: int = 1  # at least so many, evenly spaced
    # More to score at each evaluation, by name: {"hellaswag": {"data": "val.jsonl", "limit": 500}}.
    tasks: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)
    best_by: str | None = None  # the score whose best step is kept; None is a labelled task's own
    checkpoint_every: int = 1000  # 0 is only by the clock
    checkpoint_minutes: float = 15.0  # 0 is only by steps
    keep_checkpoints: int = 3
    milestones: list[int] = dataclasses.field(default_factory=list)  # steps saved for good
    stop_at: int | None = None  # save and stop after this step, leaving the schedule as it is
    profile_steps: list[int] = dataclasses.field(default_factory=list)  # the first and last traced
    reference: ReferenceCurve = dataclasses.field(default_factory=ReferenceCurve)
    sample_tokens: int = 0  # the length of the sample that the command prints at the end

    year: int | None = None  # of the recipe, for `list`
    overridden: list[str] = dataclasses.field(default_factory=list)  # noted by `load_config`

    def __setattr__(self, name: str, value: Any) -> None:
        if name in DURATIONS and value is not None:
            for duration in DURATIONS:
                object.__setattr__(self, duration, None)
        object.__setattr__(self, name, value)

    def resolve(self) -> "Config":
        """A checked copy, with every value derived that does not depend on the data."""
        config = copy.deepcopy(self)
        fields.check(config)
        require(
            any(getattr(config, name) for name in DURATIONS),
            f"the run has no length; set one of {', '.join(DURATIONS)} above 0",
        )
        positive = ("batch_size", "seq_len", "micro_batch_size", "log_every", "eval_tokens")
        for name in (*positive, "keep_checkpoints", "stop_at", "evaluations"):
            require(getattr(config, name) != 0, f"{name} must be at least 1")
        require(config.seed < 2**32, "seed must be below 2^32")
        require(config.label_smoothing < 1, "label_smoothing must be below 1")
        if config.data.target:  # a pair is never cut, so its rows cannot start shorter
            config.phases.seq_lens = []
        if config.objective in LABELLED:
            config.model.task_head = config.objective  # type: ignore[assignment]
        if config.objective == "reward":  # a classifier of no labels, which gives one number
            config.model.task_head = "classify"
        config.model.value_head = config.objective == "ppo"
        config.model.resolve(config.seq_len)
        if config.objective in ALIGNING:
            config._check_alignment()
        config.finetune.resolve()
        require(
            not (config.reads_examples and (config.phases.batch_sizes or config.phases.seq_lens)),
            f"the objective {config.objective} takes no phases.batch_sizes or phases.seq_lens",
        )
        require(
            config.model.kind != "ngram"
            or (config.data.structure == "plain" and not (config.data.weights or config.init)),
            "n-grams are counted in plain text: no init, data.weights, pairs or data.sentences",
        )
        for part in (config.data, config.tokenizer, config.optimizer, config.parallel):
            part.resolve()
        for other in (
            config.decoding,
            config.vectors,
            config.masking,
            config.noise,
            config.phases,
            config.reference,
        ):
            other.resolve()
        require(
            not config.model.mup_width or config.optimizer.kind in ("adamw", "muon"),
            "model.mup_width has rules for optimizer.kind adamw and muon; choose one of those",
        )
        require(
            len(config.profile_steps) in (0, 1, 2)
            and config.profile_steps == sorted(config.profile_steps),
            "profile_steps is one step, or a first and a last, such as [10,12]",
        )
        return config

    def _check_alignment(self) -> None:
        model, ppo, period = self.model, self.ppo, self.steps_per_rollout
        require(model.is_decoder, f"the objective {self.objective} needs a decoder, such as a GPT")
        require(self.dpo.beta > 0, "dpo.beta must be above 0")
        require(
            self.objective in ("sft", "reward") or not (model.dropout or model.attention_dropout),
            f"{self.objective} compares probabilities, which dropout would blur; set it to 0",
        )
        if self.objective != "ppo":
            return
        ppo.resolve()
        require(ppo.reward, "ppo.reward is empty; name a reward model, a classifier or a function")
        require(ppo.max_tokens < self.seq_len, "ppo.max_tokens leaves none of seq_len for a prompt")
        require(
            not ppo.pretraining or ppo.pretraining_tokens <= model.context,
            f"ppo.pretraining_tokens must not exceed model.context ({model.context})",
        )
        require(
            not any(step % period for step in (*self.milestones, self.stop_at or 0)),
            f"PPO saves between rollouts, so milestones and stop_at must be multiples of {period}",
        )

    @property
    def reads_examples(self) -> bool:
        """Whether the run's data are whole examples in memory, rather than a token cache."""
        return self.objective in (*LABELLED, *ALIGNING)

    @property
    def steps_per_rollout(self) -> int:
        """A run evaluates, saves and stops only after a multiple of so many steps."""
        return self.ppo.minibatches * self.ppo.passes if self.objective == "ppo" else 1

    def fit_vocabulary(self, tokenizer_size: int) -> None:
        self.model.vocab_size = self.model.vocab_size or tokenizer_size
        require(
            self.model.vocab_size >= tokenizer_size,
            f"the tokenizer has {tokenizer_size} ids, beyond model.vocab_size "
            f"({self.model.vocab_size}); raise that, or set it to 0 to follow the tokenizer",
        )

    def fit_duration(self, rows_per_epoch: int, parameters: int) -> int:
        """Turns any duration into `steps`, the only one that the loop knows."""
        if not self.steps:
            tokens = self.tokens or (self.tokens_per_parameter or 0) * parameters
            tokens = tokens or (self.epochs or 0) * rows_per_epoch * self.step_shape[1]
            per_step = sum(p.share * p.batch_size * p.seq_len for p in self.list_phases())
            self.steps = math.ceil(tokens / per_step)
        return self.steps

    @property
    def step_shape(self) -> list[int]:
        """Rows, and their length."""
        return self.finetune.rows or [self.batch_size, self.seq_len]

    def list_phases(self) -> list[Phase]:
        return list_phases(self.phases, *self.step_shape)

    def timeline(self) -> Timeline:
        assert self.steps, "the duration is settled first"
        return Timeline(self.list_phases(), self.steps)
