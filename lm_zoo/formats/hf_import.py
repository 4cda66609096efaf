"""A Hugging Face model, from the hub or a folder, opened as a workdir is. None of its code runs."""

import dataclasses
import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16, for safetensors)
import numpy as np
import safetensors
import tokenizers
from tokenizers import implementations

from lm_zoo.config import Config
from lm_zoo.data import hub
from lm_zoo.data.chat import with_tokens
from lm_zoo.data.config import TokenizerConfig
from lm_zoo.data.tokenizer import BART_CONTROLS, END_OF_TEXT, TASK_MARKS, Tokenizer, read_backend
from lm_zoo.errors import UserError, require
from lm_zoo.formats.hf_config import read_decoding, read_model
from lm_zoo.formats.hf_families import BERT_CLASSES, BERT_PREFIXES
from lm_zoo.formats.hf_tensors import full_name, to_ours
from lm_zoo.storage import read_json

LONGEST_WINDOW = 2048  # that perplexity is scored in, whatever the context
_OBJECTIVES = {"gpt": "next_token", "bert": "masked_lm", "encoder_decoder": "denoising"}
_SMALL_FILES = [
    *("config.json", "generation_config.json", "model.safetensors.index.json"),
    *("tokenizer.json", "tokenizer_config.json", "vocab.txt", "vocab.json", "merges.txt"),
    "chat_template.jinja",
]
_FLOATS = {"F32", "F16", "BF16", "F64"}


class HubModel:
    """Weights are fetched when they are needed, so a refusal comes before any large download."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._folder = self._fetch(_SMALL_FILES)
        self._settings = self._json("config.json")
        require(self._settings, f"{name} has no config.json, so it is not a model")
        self._family, self._model = read_model(self._settings, name)

    def config(self) -> Config:
        model = dataclasses.replace(self._model)
        if self._model.kind == "bert":
            named = (self._settings.get("architectures") or [""])[0]
            for part, prefix in BERT_PREFIXES.items():
                stored = any(name.startswith(prefix) for name in self._tensors)
                setattr(model, part, stored or part in BERT_CLASSES.get(named, ()))
            model.pooler |= model.sentence_head
        stored_dtype = self._settings.get("dtype") or self._settings.get("torch_dtype")
        config = Config(
            model=model,
            tokenizer=TokenizerConfig(pretrained=self.name),
            decoding=read_decoding(
                self._json("generation_config.json") or self._settings, model, self.name
            ),
            objective=_OBJECTIVES[model.kind] if model.task_head == "none" else model.task_head,
            seq_len=min(model.context, LONGEST_WINDOW),
            dtype="auto" if stored_dtype == "bfloat16" else "float32",
        )
        config.data.sentences = config.objective in ("masked_lm", "denoising")
        config.chat_template = self._chat_template() if model.is_decoder else None
        if config.chat_template and model.task_head == "classify" and not model.labels:
            config.objective = "reward"
        config.masking.next_sentence = model.sentence_head and model.segment_types > 1
        if self._opening_token is not None:  # it parts documents too, so it also ends a text
            config.decoding.start_prompts = True
            config.decoding.end_ids = sorted(
                {*(config.decoding.end_ids or []), self.tokenizer().end_id}
            )
        return config

    def tokenizer(self) -> Tokenizer:
        if self._backend is None:
            raise UserError(
                f"{self.name} has no tokenizer.json, vocab.txt, or vocab.json with merges.txt; "
                "save its tokenizer there with transformers' save_pretrained"
            )
        named = self._named_token("sep_token" if self._model.kind == "bert" else "eos_token")
        tokenizer = Tokenizer(self._backend, self._opening_token or named)
        require(
            tokenizer.vocab_size <= self._model.vocab_size,
            f"{self.name} has a tokenizer of {tokenizer.vocab_size} ids for a model of "
            f"{self._model.vocab_size}; give it its own tokenizer",
        )
        return tokenizer

    def arrays(
        self, shapes: dict[str, Any], place: Any, step: int | str | None = None, average: int = 1
    ) -> dict[str, np.ndarray]:
        require((step, average) == (None, 1), f"{self.name} has no checkpoints to choose among")
        from lm_zoo.models.names import put  # `prepare` needs no JAX

        found = to_ours(self._family, self._tensors, shapes, self.name)
        return {name: put(array, place(name, array.shape)) for name, array in found}

    def fetch_weights(self) -> None:
        require(self._tensors, f"{self.name} holds no weights")

    @functools.cached_property
    def _tensors(self) -> dict[str, Callable[[], np.ndarray]]:
        """By name, a function that reads the tensor as float32."""
        shards = self._json("model.safetensors.index.json").get("weight_map", {}).values()
        names = sorted({Path(shard).name for shard in shards})
        if self._file("model.safetensors") or not names:
            names = ["model.safetensors"]
        folder = self._fetch(names)
        paths = [folder / name for name in names]
        require(
            all(path.is_file() for path in paths),
            f"{self.name} has no model.safetensors, or not every shard; other formats can run "
            "code, so save it again with transformers' save_pretrained",
        )

        def read(file: Any, name: str) -> np.ndarray:
            dtype = file.get_slice(name).get_dtype()
            require(dtype in _FLOATS, f"{self.name} keeps {name} as {dtype}, which lm-zoo lacks")
            return file.get_tensor(name).astype(np.float32, copy=False)

        tensors: dict[str, Callable[[], np.ndarray]] = {}
        for path in paths:
            try:
                file = safetensors.safe_open(str(path), "numpy")
            except safetensors.SafetensorError as error:
                raise UserError(f"{path} is damaged ({error}); download it again") from None
            for name in file.keys():  # noqa: SIM118  (not a mapping)
                tensors[full_name(self._family, name)] = functools.partial(read, file, name)
        return tensors

    @functools.cached_property
    def _backend(self) -> tokenizers.Tokenizer | None:
        lowercase = self._json("tokenizer_config.json").get("do_lower_case", True)
        if path := self._file("tokenizer.json"):
            text = read_backend(path).to_str()
        elif self._model.kind == "bert" and (path := self._file("vocab.txt")):
            text = implementations.BertWordPieceTokenizer(str(path), lowercase=lowercase).to_str()
        elif (
            self._family.model_type in ("gpt2", "bart")
            and (path := self._file("vocab.json"))
            and (merges := self._file("merges.txt"))
        ):
            bpe = implementations.ByteLevelBPETokenizer(str(path), str(merges))
            controls = (END_OF_TEXT, *BART_CONTROLS)
            bpe.add_special_tokens([name for name in controls if bpe.token_to_id(name) is not None])
            text = bpe.to_str()
        else:
            return None
        # bart-large-cnn's tokenizer has a <mask> that its model has no row for.
        described = json.loads(text)
        for token in list(described["added_tokens"]):
            if token["special"] and token["id"] >= self._model.vocab_size:
                described["added_tokens"].remove(token)
                if isinstance(described["model"]["vocab"], dict):
                    described["model"]["vocab"].pop(token["content"], None)
        return tokenizers.Tokenizer.from_str(json.dumps(described))

    @functools.cached_property
    def _opening_token(self) -> str | None:
        """What a decoder's tokenizer puts before every text, as LLaMA's does."""
        if self._model.kind != "gpt" or self._backend is None:
            return None
        return next((x for x in self._backend.encode("").tokens if x not in TASK_MARKS), None)

    def _named_token(self, role: str) -> str | None:
        named = self._json("tokenizer_config.json").get(role)
        return named.get("content") if isinstance(named, dict) else named

    def _chat_template(self) -> str | None:
        found = self._json("tokenizer_config.json").get("chat_template")
        if path := self._file("chat_template.jinja"):
            found = path.read_text(encoding="utf-8")
        elif isinstance(found, list):
            found = {x.get("name"): x.get("template") for x in found}.get("default")
        roles = ("bos_token", "eos_token", "pad_token", "unk_token")
        return found and with_tokens(found, **{x: self._named_token(x) or "" for x in roles})

    def _json(self, filename: str) -> dict[str, Any]:
        path = self._file(filename)
        content = read_json(path) if path else {}
        require(isinstance(content, dict), f"{path} is not a JSON object; download it again")
        return content

    def _file(self, filename: str) -> Path | None:
        return self._folder / filename if (self._folder / filename).is_file() else None

    def _fetch(self, filenames: list[str]) -> Path:
        on_hub = self.name.startswith("hf:")
        return hub.fetch_model(self.name, filenames) if on_hub else Path(self.name)
