"""An opened neural model, which generates, predicts and scores."""

import copy
import dataclasses
import functools
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import flax.linen as nn
import jax
import numpy as np

from lm_zoo import fields
from lm_zoo.config import Config
from lm_zoo.data.chat import Message
from lm_zoo.data.config import DataConfig
from lm_zoo.data.dialogues import Exchange
from lm_zoo.data.labelled import read_examples, typed_examples
from lm_zoo.data.sources import digest
from lm_zoo.data.tokenizer import require_utf8
from lm_zoo.decoding.conversation import Conversation
from lm_zoo.decoding.kept import KeptCache
from lm_zoo.decoding.writer import Writer
from lm_zoo.errors import require
from lm_zoo.evaluation.config import EvalConfig, own_task
from lm_zoo.evaluation.continuations import Continuations
from lm_zoo.evaluation.embedder import Embedder
from lm_zoo.evaluation.gradients import gradient_by_distance
from lm_zoo.evaluation.likelihood import Likelihood, batch_tokens
from lm_zoo.evaluation.masks import MaskFiller, encode_masked
from lm_zoo.evaluation.own_loss import own_loss
from lm_zoo.evaluation.perplexity import perplexity
from lm_zoo.evaluation.sentences import Losses, mixed
from lm_zoo.formats.hf_export import export
from lm_zoo.loading import load
from lm_zoo.models.build import build_module, parameter_shapes
from lm_zoo.models.names import flatten, on_host, unflatten
from lm_zoo.objectives.build import build_objective
from lm_zoo.objectives.turns import chat_format
from lm_zoo.scaling.layouts import mesh_shape
from lm_zoo.trained import Data, Trained, as_source
from lm_zoo.training.config import ParallelConfig
from lm_zoo.training.labelled_text import split_examples
from lm_zoo.training.mesh import Mesh, count_slices, on_devices

if TYPE_CHECKING:
    from lm_zoo.evaluation.alignment import Ranker
    from lm_zoo.evaluation.predictor import Predictor

log = logging.getLogger(__name__)


def open_neural(
    origin: Any,
    saved: Config,
    dtype: str,
    step: int | str | None,
    average: int,
    fsdp: int,
    tensor: int,
) -> "LanguageModel":
    """`saved` is the origin's config. The rest is as `load` takes it."""
    if (dtype, saved.dtype) != ("auto", "float32"):  # a float32 model stays one unless told
        fields.assign(saved, {"dtype": dtype})
        fields.check(saved)
    saved.model.scan = False  # the cache is kept layer by layer
    require(fsdp >= 0 and tensor > 0, "fsdp must be 0 or more, and tensor 1 or more")
    any_rows = dataclasses.replace(saved, parallel=ParallelConfig(fsdp, tensor), batch_size=2**30)
    shape = mesh_shape(any_rows, jax.device_count(), slices=count_slices())
    mesh = Mesh(shape) if shape.fsdp * shape.tensor > 1 else None
    saved.model.value_head = False
    module, place = build_module(saved.model, saved.dtype), mesh.sharding if mesh else on_host
    shapes = parameter_shapes(module)
    arrays = origin.arrays(flatten(shapes), place, step, average)
    arrays.pop("value_head", None)
    params = on_devices(unflatten(arrays, shapes, origin.name, place), mesh)
    return LanguageModel(module, params, saved, origin, mesh)


@dataclasses.dataclass(eq=False, repr=False)
class LanguageModel(Trained):
    """`module.apply({"params": params}, tokens)` gives the logits."""

    module: nn.Module
    params: Any
    config: Config
    origin: Any  # a Workdir or a HubModel; None inside a run
    mesh: Mesh | None = None

    @functools.cached_property
    def writer(self) -> Writer:
        """Generation in token ids."""
        self._require_no_head()
        return Writer(self.module, self.params, self.tokenizer, self.config, self._jit)

    @functools.cached_property
    def continuations(self) -> Continuations:
        """The scores of endings, in token ids."""
        self._require_no_head()
        return Continuations(self.module, self.params, self.tokenizer.vocab_size, self._jit)

    @functools.cached_property
    def ranker(self) -> "Ranker":
        """The rewards of answers: a reward model's, or those that a DPO run implies."""
        from lm_zoo.evaluation.alignment import Ranker
        from lm_zoo.training.reference import read_reference

        require(
            self.config.objective in ("reward", "dpo"),
            "this model ranks no answers; train one by align/reward or align/dpo",
        )
        if self.config.objective == "reward":
            return Ranker(self, self._jit)
        place = self.mesh.sharding if self.mesh else on_host
        reference = read_reference(self.origin, self.module, place)[0]
        return Ranker(self, self._jit, on_devices(reference, self.mesh))

    def chat(self, system: str | None = None, **options: Any) -> Conversation:
        """A new conversation. Options are `seed` and the fields of `DecodingConfig`."""
        require(self.config.model.is_decoder, "only a decoder, such as a GPT, can chat")
        writer, chat = self.writer, chat_format(self.config, self.tokenizer)
        if not self.config.chat_template:
            log.warning("This model has no chat template, so it may ramble; align/sft teaches one")
        return Conversation(writer, chat, copy.copy(self._empty_cache), system, **options)

    def score_answers(self, exchanges: Sequence[Exchange], options: EvalConfig) -> dict[str, Any]:
        from lm_zoo.evaluation.alignment import score_answers

        return score_answers(self, self._jit, exchanges, options)

    def predictor(self, task: str | None = None) -> "Predictor":
        head = self.config.model.task_head
        require(
            self.config.objective != "reward",
            "this is a reward model; use `eval --task=preference`, or `predict --text --second`",
        )
        require(
            head != "none" and task in (None, head),
            f"this model has no head to {task or 'label'} with; train one by a finetune/* config",
        )
        return self._predictor

    def predict_file(self, data: Data, reading: DataConfig | None = None) -> list[dict[str, Any]]:
        """A fine-tuned model's prediction for each row, line, sentence or question of a file."""
        predictor, reading = self.predictor(), reading or self.config.data
        examples = read_examples(predictor.task, as_source(data), reading, labelled=False)
        return predictor.predict(examples)

    def predict(
        self,
        texts: str | Sequence[str],
        seconds: str | Sequence[str] | None = None,
        *,
        choices: Sequence[Any] | None = None,
        top_k: int = 5,
    ) -> Any:
        """For one text, or a list for several: a fine-tuned head's answer, or else filled masks.

        `seconds` are the other texts of pairs, or the questions. BERT adds each mask's candidates.
        """
        if isinstance(texts, str):
            others: Any = None if seconds is None else [seconds]
            return self.predict([texts], others, choices=choices and [choices], top_k=top_k)[0]
        if self.config.objective in ("reward", "dpo"):
            require(len(seconds or ()) == len(texts), "give each prompt's answer, as --second")
            pairs = zip(map(require_utf8, texts), map(require_utf8, seconds or ()), strict=True)
            exchanges = [Exchange((Message("user", x),), (y,)) for x, y in pairs]
            return [{"value": x} for (x,) in self.ranker.rewards(exchanges)] if texts else []
        if (head := self.config.model.task_head) != "none" or seconds or choices:
            predictor = self.predictor()
            for text in (*texts, *(seconds or ())):
                require_utf8(text)
            return predictor.predict(typed_examples(head, texts, seconds, choices)) if texts else []
        if hasattr(self.module, "masked_features"):
            return self._mask_filler.fill(texts, top_k)
        require(self.writer.reader.has_encoder, "this model fills no masks; use `generate`")
        ids = encode_masked(texts, self.tokenizer, self.config.model.context)
        filled = self.writer.write(ids, no_repeat_ngram=0)  # the text around a mask may repeat
        return [{"text": text} for text in map(self.writer.decode, ids, filled)]

    def score(self, texts: str | Sequence[str]) -> Any:
        """The log-probability of a text as the start of a document, or a list for several."""
        return self.score([texts])[0] if isinstance(texts, str) else self._likelihood.scores(texts)

    def count_parameters(self) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(self.params))

    def perplexity(
        self,
        data: Data = None,
        *,
        stride: int | None = None,
        limit: int | None = None,
        batch_size: int | None = None,
        reading: DataConfig | None = None,
        mix: str | os.PathLike[str] | None = None,
        mix_weight: float = 0.5,
    ) -> dict[str, float]:
        """On `data`, or on the run's validation split. `reading` defaults to the run's.

        `mix` is an n-gram model with the same vocabulary, which gets `mix_weight` of the say.
        """
        losses: Losses = self._likelihood.losses
        seq_len, rows = self.config.seq_len, self._rows(batch_size)
        require(not (reading and reading.target), "perplexity is of single texts, not of pairs")
        if self.config.objective == "truncated":
            require(stride is None, "this model reads the whole text in one pass, with no stride")
            losses, seq_len, rows = self._likelihood.carried_losses(), batch_tokens(), 1
        with self._tokens(data, limit, reading) as tokens:
            if mix is not None:
                require(0 < mix_weight < 1, "mix_weight must be between 0 and 1")
                losses = mixed(losses, self._ngrams(mix), tokens, mix_weight)
            return perplexity(losses, tokens, self.tokenizer, seq_len, rows, stride, limit)

    def gradients(
        self, data: Data = None, *, limit: int | None = None, reading: DataConfig | None = None
    ) -> dict[str, float]:
        """How strongly a token's loss depends on the word so many places before it."""
        require(self.config.model.kind == "recurrent", "only a recurrent model is probed so")
        with self._tokens(data, limit, reading) as tokens:
            return gradient_by_distance(self.module, self.params, tokens)

    def alignment(self, source: str, target: str) -> dict[str, Any]:
        """Each side's tokens, and for each of the target's, its attention over the source's."""
        require(self.config.model.alignment_width, "only a model like Bahdanau's has an alignment")
        source_ids, target_ids = self.writer.encode([source, target])
        inputs = (np.array([source_ids]), np.roll([target_ids], 1))
        weights_1TS: Any = self.module.apply({"params": self.params}, *inputs, method="alignment")
        sources, targets = (
            [self.tokenizer.decode([id_]) for id_ in ids] for ids in (source_ids, target_ids)
        )
        return {"source": sources, "target": targets, "weights": np.asarray(weights_1TS[0])}

    def loss(
        self,
        data: Data = None,
        *,
        limit: int | None = None,
        batch_size: int | None = None,
        reading: DataConfig | None = None,
    ) -> dict[str, float]:
        """The terms of the model's own objective; of translation, if `reading` names pairs."""
        self._require_no_head()
        require(not self.config.reads_examples, f"try --task={own_task(self.config)} or perplexity")
        config = dataclasses.replace(
            self.config, data=reading or self.config.data, eval_tokens=None
        )
        if config.data.target and not self.config.data.target:
            config.objective = "translation"
        objective = build_objective(config, self.module, self.tokenizer)
        with self._tokens(data, limit, reading) as tokens:
            return own_loss(objective, self.params, tokens, self._rows(batch_size), self._jit)

    def export(self, out: str | os.PathLike[str]) -> str:
        """Writes a Hugging Face folder, and gives the class that transformers opens it as."""
        require(
            self.config.model.is_transformer,
            f"no other tool has a format for a {self.config.model.kind} model; keep its workdir",
        )
        return export(
            self.config, flatten(self.params), self.tokenizer, Path(out).expanduser().absolute()
        )

    def validation_examples(self, task: str | None = None) -> list[Any]:
        keys = self._text_keys()
        require(
            task in (None, own_task(self.config)) and self.config.objective != "ppo",
            f"this run held out no examples for {task}; name some with --data",
        )
        valid = split_examples(self.config)[1]
        require(
            digest(valid) == keys["data.valid"],
            "the run's validation examples have changed; name some to score with --data",
        )
        return valid

    def _embed(self, texts: Sequence[str], layer: int | None) -> list[dict[str, Any]]:
        if self.config.model.kind not in ("bert", "elmo"):
            return super()._embed(texts, layer)
        return self._embedder.embed(texts, layer)

    def _ngrams(self, name: str | os.PathLike[str]) -> Any:
        other = load(name)
        require(
            other.config.model.kind == "ngram"
            and other.tokenizer.as_json == self.tokenizer.as_json,
            f"{name} must be an n-gram workdir with this model's vocabulary; "
            "train it on the same text, with the same tokenizer fields",
        )
        return other.table

    def _require_no_head(self) -> None:
        head = self.config.model.task_head
        task = own_task(self.config)
        require(head == "none", f"this model is fine-tuned; use `predict`, or `eval --task={task}`")

    def _rows(self, batch_size: int | None) -> int:
        require(batch_size is None or batch_size > 0, "batch_size must be at least 1")
        shards = self.mesh.row_shards if self.mesh else 1
        return batch_size or shards * max(1, batch_tokens() // self.config.seq_len)

    @property
    def _jit(self) -> Any:
        return self.mesh.jit if self.mesh else jax.jit

    @functools.cached_property
    def _empty_cache(self) -> KeptCache:
        """Its copies share what it compiles."""
        return KeptCache(self.writer.reader, self._jit)

    @functools.cached_property
    def _embedder(self) -> Embedder:
        return Embedder(self.module, self.params, self.tokenizer, self._jit)

    @functools.cached_property
    def _likelihood(self) -> Likelihood:
        self._require_no_head()
        return Likelihood(self.module, self.params, self.tokenizer, self.config, self._jit)

    @functools.cached_property
    def _mask_filler(self) -> MaskFiller:
        return MaskFiller(self.module, self.params, self.tokenizer, self._jit)

    @functools.cached_property
    def _predictor(self) -> "Predictor":
        from lm_zoo.evaluation.predictor import Predictor

        return Predictor(self.module, self.params, self.tokenizer, self.config, self._jit)
