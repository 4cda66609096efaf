"""Supervised fine-tuning on instructions from start to finish, beside transformers' Trainer."""

import argparse
import tempfile
import time
from typing import Any

import numpy as np

import lm_zoo
from lm_zoo.config import Config
from lm_zoo.data.chat import TEMPLATE, TURN
from scripts.benchmark.finetune import PEERS, trainer_settings
from scripts.benchmark.harness import isolated, measured, print_header, print_row

Examples = list[dict[str, list[int]]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", required=True, help="instructions, such as Dolly's")
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--examples", type=int, default=480)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=["bf16"])


def run(arguments: argparse.Namespace) -> None:
    """Both load the model, train, score held-out answers and save. The peer gets ready tokens."""
    changes = {"init": f"hf:{arguments.model}", "data.train": arguments.data, "seq_len": 512}
    changes |= {"finetune.examples": arguments.examples, "finetune.held_out": 0.01}
    changes |= {"chat_template": TEMPLATE.replace(TURN, ""), "optimizer.schedule": "linear"}
    config = lm_zoo.load_config("align/sft", changes | {"optimizer.final_rate_scale": 0.0})
    print_header("contestant", "seconds", "loss on answers", "peak GB", "lm-zoo's speed")
    (ours, loss), peak = measured(_ours, config)
    print_row("lm-zoo", f"{ours:.0f}", f"{loss:.3f}", f"{peak:.1f}", "")
    for name in arguments.peers:
        (seconds, loss), peak = measured(_peer, config, name, *isolated(_examples, config))
        cells = f"{seconds:.0f}", f"{loss:.3f}", f"{peak:.1f}", f"{seconds / ours:.2f}x"
        print_row(f"Trainer, {name}", *cells)


def _ours(config: Config) -> tuple[float, float]:
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as workdir:
        last = lm_zoo.train(config, workdir)
        return time.perf_counter() - started, last["valid_loss"]


def _examples(config: Config) -> list[Examples]:
    corpus: Any = lm_zoo.prepare(config)
    return [
        [
            {"input_ids": x.ids.tolist(), "labels": np.where(x.marks, x.ids, -100).tolist()}
            for (x,) in split.framed.units
        ]
        for split in (corpus.train, corpus.valid)
    ]


def _peer(config: Config, name: str, train: Examples, valid: Examples) -> tuple[float, float]:
    started = time.perf_counter()
    import torch
    import transformers

    source = str(config.init).removeprefix("hf:")
    reader: Any = transformers.AutoTokenizer.from_pretrained(source)
    reader.pad_token, total = reader.eos_token, 0.0
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(source)
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):  # as our recipe has none
            module.p = 0.0
    collate = transformers.DataCollatorForSeq2Seq(reader)
    with tempfile.TemporaryDirectory() as folder:
        settings = trainer_settings(config, folder, name)
        trainer = transformers.Trainer(model, settings, collate, train_dataset=train)
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
        counts = [np.count_nonzero(np.array(x["labels"]) >= 0) for x in valid]
        with torch.no_grad():
            for example, count in zip(valid, counts, strict=True):
                total += float(model.eval()(**collate([example]).to(model.device)).loss) * count
        return time.perf_counter() - started, total / sum(counts)
