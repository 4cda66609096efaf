"""GPT-2 in transformers on PyTorch, at its best: SDPA, fused AdamW, a padded vocabulary, TF32."""

from collections.abc import Iterable

import numpy as np
import torch
import transformers

from lm_zoo.config import Config
from lm_zoo.data.batches import Batch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Peer:
    """The model, batch and optimizer of `config`. `mode` is float32, bf16 or compiled."""

    def __init__(self, config: Config, mode: str) -> None:
        torch.manual_seed(config.seed)
        torch.set_float32_matmul_precision("high" if DEVICE == "cuda" else "highest")
        torch.set_flush_denormal(True)  # as XLA does
        transformers.logging.set_verbosity_error()
        shape, recipe = config.model, config.optimizer
        gpt2 = transformers.GPT2Config(
            vocab_size=shape.vocab_size + -shape.vocab_size % 128,
            n_positions=shape.context,
            n_embd=shape.width,
            n_layer=shape.layers,
            n_head=shape.heads,
            activation_function="gelu_pytorch_tanh",
            resid_pdrop=shape.dropout,
            embd_pdrop=shape.dropout,
            attn_pdrop=shape.attention_dropout or 0.0,
            use_cache=False,
        )
        self.model = torch.nn.Module.to(transformers.GPT2LMHeadModel(gpt2), DEVICE)
        self.config, self.autocast = config, mode != "float32"
        weights = list(self.model.parameters())
        groups = [
            {"params": [w for w in weights if w.ndim > 1], "weight_decay": recipe.weight_decay},
            {"params": [w for w in weights if w.ndim == 1], "weight_decay": 0.0},
        ]
        self.optimizer = torch.optim.AdamW(groups, betas=(recipe.beta1, recipe.beta2), fused=True)
        self.mean_loss = torch.compile(self._mean_loss) if mode == "compiled" else self._mean_loss

    def update(self, batch: Batch, learning_rate: float) -> torch.Tensor:
        inputs, targets = _tensor(batch["inputs"]), _tensor(batch["targets"])
        rows = self.config.micro_batch_size or len(inputs)
        for micro_batch in zip(inputs.split(rows), targets.split(rows), strict=True):
            loss = self.mean_loss(*micro_batch)
            (loss * len(micro_batch[0]) / len(inputs)).backward()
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
            losses = self._losses(_tensor(batch["inputs"]), _tensor(batch["targets"]))
            total += float(losses.cpu().numpy() @ batch["weights"].ravel())
            count += float(batch["weights"].sum())
        return total / count

    def _mean_loss(self, inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return self._losses(inputs, targets).mean()

    def _losses(self, inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        with torch.autocast(DEVICE, torch.bfloat16, enabled=self.autocast):
            logits = self.model(inputs).logits.flatten(0, 1)
        return torch.nn.functional.cross_entropy(logits.float(), targets.ravel(), reduction="none")


def _tensor(array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(array.astype(np.int64)).to(DEVICE, non_blocking=True)
