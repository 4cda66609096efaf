"""Writes a folder that transformers opens: weights, settings and tokenizer."""

import dataclasses
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.numpy
import tokenizers

from lm_zoo.config import Config
from lm_zoo.data.tokenizer import GPT1_LINE_END, TASK_MARKS, Tokenizer
from lm_zoo.errors import require
from lm_zoo.formats.hf_config import write_decoding, write_model
from lm_zoo.formats.hf_tensors import to_theirs
from lm_zoo.objectives.turns import chat_format
from lm_zoo.storage import write_json


def export(config: Config, weights: Mapping[str, Any], tokenizer: Tokenizer, out: Path) -> str:
    """The folder appears whole or not at all. Gives the name of transformers' class."""
    (family, settings), kind = write_model(config.model), config.model.kind
    require(
        not out.exists() or (out.is_dir() and not any(out.iterdir())),
        f"{out} is in use; choose a new or empty folder as --out",
    )
    start_id = (
        tokenizer.opening[0]
        if kind == "encoder_decoder" and tokenizer.opening
        else tokenizer.end_id
    )
    ids = {
        "bos_token_id": start_id,
        "pad_token_id": tokenizer.special.get(_pad_token(tokenizer, config) or ""),
    }
    chat = chat_format(config, tokenizer) if config.chat_template else None
    ends = chat.end_ids if chat else config.decoding.end_ids
    decoding = write_decoding(dataclasses.replace(config.decoding, end_ids=ends), tokenizer)
    if kind == "encoder_decoder":
        ids["decoder_start_token_id"] = tokenizer.end_id
        settings["forced_eos_token_id"] = decoding["forced_eos_token_id"]
    settings |= {**ids, "eos_token_id": decoding["eos_token_id"], "dtype": "float32"}

    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{out.name}-", dir=out.parent) as scratch:
        folder = Path(scratch, "model")
        folder.mkdir()
        write_json(folder / "config.json", settings)
        if kind != "bert" and config.model.task_head == "none":
            write_json(folder / "generation_config.json", decoding | ids)
        _write_tokenizer(folder, tokenizer, config)
        if chat and (config.model.task_head == "none" or config.objective == "reward"):
            (folder / "chat_template.jinja").write_text(chat.template, encoding="utf-8")
        tensors = to_theirs(family, weights)
        safetensors.numpy.save_file(tensors, folder / "model.safetensors", {"format": "pt"})
        (folder / "model.safetensors").chmod((folder / "config.json").stat().st_mode)
        folder.replace(out)
    return settings["architectures"][0]


def _pad_token(tokenizer: Tokenizer, config: Config) -> str | None:
    """transformers finds a decoder's last token by its padding, so a classifier needs one."""
    return tokenizer.pad_token or (
        None if config.model.task_head == "none" else tokenizer.end_token
    )


def _write_tokenizer(folder: Path, tokenizer: Tokenizer, config: Config) -> None:
    """It puts the control tokens around a text that this model had around its own."""
    kind, start, end = config.model.kind, tokenizer.start_token, tokenizer.end_token
    opening = [start] if start else []
    single, pair = {
        "bert": ([*opening, "$A", end], ["$B:1", f"{end}:1"]),
        "encoder_decoder": ([*opening, "$A", end], [end, "$B", end]),
        "gpt": ([end] * config.decoding.start_prompts + ["$A"], ["$B"]),
    }[kind]
    pair = single + pair
    if TASK_MARKS[0] in tokenizer.special and config.model.task_head != "none":
        first, between, last = TASK_MARKS
        single, pair = [first, "$A", last], [first, "$A", between, "$B", last]
    backend = tokenizers.Tokenizer.from_str(tokenizer.backend.to_str())
    backend.post_processor = tokenizers.processors.TemplateProcessing(
        single, pair, [(name, id_) for name, id_ in tokenizer.special.items() if name in pair]
    )
    if tokenizer.mask_token:  # a mask takes the space before it
        backend.add_special_tokens([tokenizers.AddedToken(tokenizer.mask_token, lstrip=True)])
    backend.save(str(folder / "tokenizer.json"))

    roles = {"pad_token": _pad_token(tokenizer, config), "mask_token": tokenizer.mask_token}
    roles["unk_token"] = getattr(backend.model, "unk_token", None)
    if kind == "bert":
        roles |= {"cls_token": start, "sep_token": end}
    elif end != GPT1_LINE_END:
        roles |= {"bos_token": start or end, "eos_token": end}
    inputs = ["input_ids", *["token_type_ids"] * (kind == "bert"), "attention_mask"]
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": config.model.context,
        "model_input_names": inputs,
        "clean_up_tokenization_spaces": False,
    }
    write_json(folder / "tokenizer_config.json", settings | {k: v for k, v in roles.items() if v})
