"""A model in transformers on PyTorch, at its best: SDPA, fused AdamW, a padded vocabulary, TF32.

Its BERT predicts only at the masked places, which transformers' own loss does not.
"""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
import transformers
from torch.nn.functional import cross_entropy

from lm_zoo.config import Config
from lm_zoo.data.batches import Batch
from lm_zoo.formats.hf_config import write_model

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
IGNORED = -100
Tensors = dict[str, torch.Tensor]


def build(config: Config) -> Any:
    size = config.model.vocab_size
    # transformers has no banded GPT-3, so there the peer does a little more attention than we do.
    changes: Any = {"vocab_size": size + -size % 128, "window": None, "alternate_window": False}
    _, settings = write_model(dataclasses.replace(config.model, **changes))
    for key in settings:
        if settings[key] == "gelu_new":
            settings[key] = "gelu_pytorch_tanh"  # the same function, in one kernel
    architecture = getattr(transformers, settings["architectures"][0])
    return architecture(transformers.AutoConfig.for_model(**settings, use_cache=False))


class Peer:
    """The model, batch and optimizer of `config`. `mode` is float32, bf16 or compiled."""

    def __init__(self, config: Config, mode: str, model: Any = None) -> None:
        torch.manual_seed(config.seed)
        torch.set_float32_matmul_precision("high" if DEVICE == "cuda" else "highest")
        torch.set_flush_denormal(True)  # as XLA does
        transformers.logging.set_verbosity_error()
        self.model = (model or build(config)).to(DEVICE).train()
        self.config, self.autocast, recipe = config, mode != "float32", config.optimizer
        weights = list(self.model.parameters())
        groups = [
            {"params": [w for w in weights if w.ndim > 1], "weight_decay": recipe.weight_decay},
            {"params": [w for w in weights if w.ndim == 1], "weight_decay": 0.0},
        ]
        betas = (recipe.beta1, recipe.beta2)
        self.optimizer = torch.optim.AdamW(groups, betas=betas, eps=recipe.epsilon, fused=True)
        self.mean_loss = self._mean_loss
        if mode == "compiled":  # CUDA graphs would overwrite the gradients of earlier micro-batches
            is_whole = (config.micro_batch_size or config.batch_size) >= config.batch_size
            how = "reduce-overhead" if DEVICE == "cuda" and is_whole else None
            self.mean_loss = torch.compile(self._mean_loss, mode=how)

    def tensors(self, batch: Batch) -> Tensors:
        """transformers packs nothing, so each example gets a row, padded to the longest."""
        unpack = {"masked_lm": _bert_inputs, "denoising": _bart_inputs}.get(self.config.objective)
        arrays = (
            unpack(batch) if unpack else {"input_ids": batch["inputs"], "labels": batch["targets"]}
        )
        if "attention_mask" in arrays and arrays["attention_mask"].all():
            del arrays["attention_mask"]
        return {name: torch.from_numpy(x.astype(np.int64)).to(DEVICE) for name, x in arrays.items()}

    def update(self, batch: Tensors, learning_rate: float) -> torch.Tensor:
        total = len(batch["input_ids"])
        rows = self.config.micro_batch_size or total
        for start in range(0, total, rows):
            micro_batch = {name: x[start : start + rows] for name, x in batch.items()}
            loss = self.mean_loss(**micro_batch)
            (loss * len(micro_batch["input_ids"]) / total).backward()
        if self.config.optimizer.clip_norm:
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.config.optimizer.clip_norm)
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.detach()

    @torch.no_grad()
    def validate(self, batches: Iterable[Batch]) -> float:
        self.model.eval()
        total = count = 0.0
        for batch in batches:
            scored = batch | {"targets": np.where(batch["weights"], batch["targets"], IGNORED)}
            total += float(self._mean_loss(**self.tensors(scored))) * float(batch["weights"].sum())
            count += float(batch["weights"].sum())
        return total / count

    def _mean_loss(self, labels: torch.Tensor, **inputs: torch.Tensor) -> torch.Tensor:
        loss: Any = 0
        with torch.autocast(DEVICE, torch.bfloat16, enabled=self.autocast):
            if self.config.objective == "masked_lm":
                places, is_random = inputs.pop("places"), inputs.pop("next_sentence_label")
                states, pooled = self.model.bert(**inputs)[:2]
                logits, two = self.model.cls(states.take_along_dim(places[..., None], 1), pooled)
                loss = cross_entropy(two.float(), is_random)
            else:
                logits = self.model(**inputs).logits
        return loss + cross_entropy(logits.flatten(0, 1).float(), labels.ravel())


def _examples(segments: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each example's row, and its places there."""
    return [
        (row, np.flatnonzero(ids == number))
        for row, ids in enumerate(segments)
        for number in range(1, ids.max() + 1)
    ]


def _pad(rows: list[np.ndarray], value: int = 0) -> np.ndarray:
    longest = max(map(len, rows))
    return np.stack([np.pad(row, (0, longest - len(row)), constant_values=value) for row in rows])


def _bert_inputs(batch: Batch) -> Batch:
    examples, places, labels, is_random = _examples(batch["segments"]), [], [], []
    for row, span in examples:
        own = np.isin(batch["places"][row], span) & (batch["weights"][row] > 0)
        places.append(batch["places"][row][own] - span[0])
        labels.append(batch["targets"][row][own])
        pair = (batch["pair_places"][row] == span[0]) & (batch["pair_weights"][row] > 0)
        is_random.append(batch["is_random"][row][pair][0] if pair.any() else IGNORED)
    return {
        "input_ids": _pad([batch["inputs"][example] for example in examples]),
        "token_type_ids": _pad([batch["types"][example] for example in examples]),
        "attention_mask": _pad([np.ones_like(span) for _, span in examples]),
        "places": _pad(places),
        "labels": _pad(labels, IGNORED),
        "next_sentence_label": np.array(is_random),
    }


def _bart_inputs(batch: Batch) -> Batch:
    sources, targets = _examples(batch["source_segments"]), _examples(batch["segments"])
    return {
        "input_ids": _pad([batch["source"][example] for example in sources]),
        "attention_mask": _pad([np.ones_like(span) for _, span in sources]),
        "decoder_input_ids": _pad([batch["inputs"][example] for example in targets]),
        "labels": _pad([batch["targets"][example] for example in targets], IGNORED),
    }
