"""An alignment run's exchanges: its two splits, as packed conversations or as prompts."""

import dataclasses
from pathlib import Path
from typing import Any

from lm_zoo.config import Config
from lm_zoo.data.chat import TURN
from lm_zoo.data.config import DataConfig
from lm_zoo.data.corpus import Corpus, tokenize
from lm_zoo.data.dialogues import Exchange
from lm_zoo.data.shards import TokenStream
from lm_zoo.data.splits import whole_split
from lm_zoo.data.tokenizer import Tokenizer
from lm_zoo.errors import require
from lm_zoo.objectives.framing import Framed
from lm_zoo.objectives.turns import chat_format, fit_prompts, fitting, frame_exchanges
from lm_zoo.training.labelled_text import ExampleText
from lm_zoo.training.origin import open_model


class DialogueText(ExampleText):
    def tokenizer(self) -> Tokenizer:
        found = open_model(self.config.init or "").tokenizer()
        return found.with_controls([TURN] * (TURN in (self.config.chat_template or "")))

    def frame(self, examples: list[Any], tokenizer: Tokenizer, name: str) -> Framed:
        chat = chat_format(self.config, tokenizer)
        kept, last_only = fitting(examples, chat, name), self.config.objective != "sft"
        return frame_exchanges(kept, chat, self.config.seq_len, name, last_only)


@dataclasses.dataclass
class Prompts:
    """It stands where a token stream does, until `Rollouts` takes its place."""

    exchanges: list[Exchange]
    prompts: list[list[int]]
    pretraining: TokenStream | None
    folder: Path

    def __len__(self) -> int:
        return sum(map(len, self.prompts))


class PromptText(DialogueText):
    """PPO's. A model with no chat template continues each prompt as it stands."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._pretraining = None
        if source := config.ppo.pretraining:
            reading = DataConfig(source, encoding=config.data.encoding, cache=config.data.cache)
            self._pretraining = whole_split("ppo.pretraining", source, reading)
            self.keys["ppo.pretraining"] = self._pretraining.key

    def corpus(self, tokenizer: Tokenizer, mend: bool = False) -> Corpus:
        config, found = self.config, list[Any]()
        text = tokenize(self._pretraining, tokenizer, mend=mend) if self._pretraining else None
        chat = chat_format(config, tokenizer) if config.chat_template else None
        for name, exchanges in self.splits.items():
            if chat:
                exchanges = fitting(exchanges, chat, name)
                prompts = [chat.prompt(exchange.prompt) for exchange in exchanges]
            else:
                prompts = self._as_they_stand(exchanges, tokenizer)
            fitted = fit_prompts(prompts, config.seq_len - config.ppo.max_tokens, name)
            found.append(Prompts(exchanges, fitted, text, Path(self.keys[name])))
        longest = max(len(ids) for split in found for ids in split.prompts)
        config.finetune.rows = [config.batch_size, longest + config.ppo.max_tokens]
        return Corpus(tokenizer, *found)

    def _as_they_stand(self, exchanges: list[Exchange], tokenizer: Tokenizer) -> list[list[int]]:
        require(
            all(len(exchange.prompt) == 1 for exchange in exchanges),
            f"the prompts are conversations, and {self.config.init} has no chat template; "
            "start from a model of align/sft",
        )
        opening = [tokenizer.end_id] * self.config.decoding.start_prompts
        encoded = tokenizer.encode_all([exchange.prompt[0].content for exchange in exchanges])
        return [[*opening, *ids] or [tokenizer.end_id] for ids in encoded]
