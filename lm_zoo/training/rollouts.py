"""PPO's batches: answers drawn from the weights as they stand, scored, and dealt out to steps.

Every host draws the whole rollout. Shapes: B answers, N an answer's tokens.
"""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from lm_zoo import hosts, progress
from lm_zoo.data.batches import Batch, in_batches, shuffle, shuffled_batch
from lm_zoo.decoding.decoder import Decoder, prompt_keys
from lm_zoo.decoding.reading import Reader
from lm_zoo.decoding.sampling import Sampling
from lm_zoo.decoding.search import Rules
from lm_zoo.models.build import with_scan
from lm_zoo.objectives.ppo import estimate_advantages
from lm_zoo.objectives.turns import chat_format
from lm_zoo.storage import make_folder, write_json
from lm_zoo.training.dialogue_text import Prompts
from lm_zoo.training.rewards import Reward
from lm_zoo.training.trainer import Trainer

log = logging.getLogger(__name__)

SAMPLES = 8  # of each rollout, that the workdir keeps


class Actor:
    """`reference` is placed as the trainer's own weights are."""

    def __init__(self, trainer: Trainer, reference: Any, reward: Reward) -> None:
        objective: Any = trainer.objective
        self.trainer, self.reference, self.reward = trainer, reference, reward
        self.config, self.tokenizer = config, tokenizer = objective.config, objective.tokenizer
        module = with_scan(objective.module, False)
        reader = Reader(module, config.model.context, tokenizer.vocab_size, tokenizer.end_id)
        self.mesh = trainer.placement.decoding_mesh()
        self.decoder = Decoder(reader, self.mesh.jit if self.mesh else jax.jit)
        self.read = trainer.placement.by_rows(objective.read)
        self.end_ids = config.decoding.end_ids or [tokenizer.end_id]
        if config.chat_template:
            self.end_ids = chat_format(config, tokenizer).end_ids

    def act(
        self, split: Prompts, chosen: Sequence[int], seed: Sequence[int]
    ) -> tuple[Batch, list[str]]:
        """An answer to each of those prompts, as rows for the step and as text."""
        prompts, decode = [split.prompts[number] for number in chosen], self.tokenizer.decode
        answers = self._draw(prompts, seed)
        texts = [
            decode([*x, *y[: len(y) - (y[-1] in self.end_ids)]])[len(decode(x)) :]
            for x, y in zip(prompts, answers, strict=True)
        ]
        with progress.hidden():
            rewards_B = self.reward([split.exchanges[number].prompt for number in chosen], texts)
        batch = self._rows(prompts, answers)
        drawn_BN, values_BN = self.read(self.trainer.state.params, batch)
        kl_BN = drawn_BN - self.read(self.reference, batch)[0]
        batch |= {"drawn": drawn_BN, "values": values_BN, "kl": kl_BN, "reward": rewards_B}
        return batch | estimate_advantages(batch, self.config.ppo), texts

    def _draw(self, prompts: list[list[int]], seed: Sequence[int]) -> list[list[int]]:
        """From the model's own distribution, with nothing forbidden: the ratios rest on that."""
        ppo, params = self.config.ppo, self.trainer.unrolled(self.mesh)[1]
        request = (prompts, prompt_keys(seed, len(prompts)), [ppo.max_tokens] * len(prompts))
        how = (Sampling(), Rules(tuple(self.end_ids)), ppo.drawn_at_once)
        answers = dict(self.decoder.finished(params, *request, *how, with_ends=True))
        return [answers[row] for row in range(len(prompts))]

    def _rows(self, prompts: list[list[int]], answers: list[list[int]]) -> Batch:
        length, most = self.config.step_shape[1], self.config.ppo.max_tokens
        tokens, segments = np.zeros((2, len(prompts), length), np.int32)
        for row, (prompt, answer) in enumerate(zip(prompts, answers, strict=True)):
            own = slice(length - most - len(prompt), length - most + len(answer))
            tokens[row, own], segments[row, own] = [*prompt, *answer], 1
        counted_BN = segments[:, -most:].astype(np.float32)
        return {"tokens": tokens, "segments": segments, "counted": counted_BN}


class Rollouts:
    """It stands where a token stream does. Rows must be asked for in the order of their steps."""

    def __init__(self, actor: Actor, split: Prompts, samples: Path) -> None:
        self.actor, self.split, self.samples, self.config = actor, split, samples, actor.config
        self.prompts, self.folder = split.prompts, split.folder
        self._number, self._rollout = -1, Batch()

    def __len__(self) -> int:
        return len(self.split)

    def train_batch(self, rows: Sequence[int]) -> Batch:
        """Each pass takes the rollout's answers in a new order."""
        config = self.config
        size = config.batch_size * config.ppo.minibatches
        if (number := rows[0] // (size * config.ppo.passes)) != self._number:
            chosen = shuffle(
                range(number * size, (number + 1) * size), len(self.prompts), config.seed
            )
            self._rollout, texts = self.actor.act(self.split, chosen, [config.seed, 1, number])
            self._number = number
            self._keep_samples(number * config.steps_per_rollout, chosen, texts)
        places = shuffle(rows, size, config.seed)
        return {name: x[places] for name, x in self._rollout.items()} | self._text(rows)

    def valid_batches(self, rows: int) -> Iterator[Batch]:
        """The same prompts and draws each time, a rollout's worth at once."""
        config, size = self.config, rows * self.config.ppo.minibatches
        count = -(-config.eval_tokens // config.step_shape[1]) if config.eval_tokens else None
        every = range(len(self.prompts))[:count]
        for start in every[::size]:
            chosen = every[start : start + size]
            batch, texts = self.actor.act(self.split, chosen, [config.seed, 0, start])
            if not start:
                shown = (self.split.exchanges[0].prompt[-1].content[-100:], texts[0][:200])
                log.info("Sample: %r -> %r, reward %.3f", *shown, batch["reward"][0])
            yield from in_batches(batch | self._text(chosen), rows)

    def _text(self, rows: Sequence[int]) -> Batch:
        if self.split.pretraining is None:
            return {}
        length, seed = self.config.ppo.pretraining_tokens, self.config.seed
        batch = shuffled_batch(self.split.pretraining, length, rows, seed)
        text = np.concatenate([batch["inputs"], batch["targets"][:, -1:]], axis=1, dtype=np.int32)
        return {"text": text}

    def _keep_samples(self, step: int, chosen: list[int], texts: list[str]) -> None:
        samples = [
            {
                "prompt": self.split.exchanges[number].prompt[-1].content,
                "answer": texts[row],
                "reward": float(self._rollout["reward"][row]),
                "kl": float(self._rollout["kl"][row].sum()),
            }
            for row, number in enumerate(chosen[:SAMPLES])
        ]
        if hosts.is_leader():
            make_folder(self.samples)
            write_json(self.samples / f"{step}.json", {"step": step, "samples": samples})
