"""Fine-tuning BERT-Base on MRPC from start to finish, beside transformers' Trainer."""

import argparse
import csv
import tempfile
import time
from pathlib import Path
from typing import Any

import lm_zoo
from lm_zoo.config import Config
from scripts.benchmark.harness import measured, print_header, print_row

PEERS: dict[str, dict[str, Any]] = {
    "bf16": {"bf16": True, "train_sampling_strategy": "group_by_length"},
    "float32": {"train_sampling_strategy": "group_by_length"},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", type=Path, required=True, help="GLUE's MRPC folder")
    parser.add_argument("--epochs", type=float, default=2)
    parser.add_argument("--learning_rate", type=float, default=5e-5)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=["bf16"])


def run(arguments: argparse.Namespace) -> None:
    """Both load the model, tokenize, train, score the dev set and save a checkpoint."""
    files = {
        f"data.{k}": str(arguments.data / x)
        for k, x in {"train": "train.tsv", "valid": "dev.tsv"}.items()
    }
    config = lm_zoo.load_config("finetune/classify", files | {"epochs": arguments.epochs})
    config.evaluations, config.optimizer.learning_rate = 1, arguments.learning_rate
    print_header("contestant", "seconds", "dev accuracy", "peak GB", "lm-zoo's speed")
    (ours, accuracy), peak = measured(_ours, config)
    print_row("lm-zoo", f"{ours:.0f}", f"{accuracy:.4f}", f"{peak:.1f}", "")
    for name in arguments.peers:
        (seconds, accuracy), peak = measured(_peer, config, name)
        print_row(
            f"Trainer, {name}",
            f"{seconds:.0f}",
            f"{accuracy:.4f}",
            f"{peak:.1f}",
            f"{seconds / ours:.2f}x",
        )


def trainer_settings(config: Config, folder: str, name: str) -> Any:
    """Batches of like length, padded only to their longest, with fused AdamW."""
    import torch
    import transformers

    optimizer = config.optimizer
    transformers.set_seed(config.seed)
    return transformers.TrainingArguments(
        folder,
        per_device_train_batch_size=config.batch_size,
        per_device_eval_batch_size=config.batch_size,
        num_train_epochs=config.epochs or 0,
        learning_rate=optimizer.learning_rate,
        weight_decay=optimizer.weight_decay,
        adam_beta2=optimizer.beta2,
        adam_epsilon=optimizer.epsilon,
        warmup_steps=optimizer.warmup_fraction,
        optim="adamw_torch_fused",
        use_cpu=not torch.cuda.is_available(),
        disable_tqdm=True,
        report_to=[],
        **PEERS[name],
    )


def _ours(config: Config) -> tuple[float, float]:
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as workdir:
        last = lm_zoo.train(config, workdir)
        return time.perf_counter() - started, last["valid_accuracy"]


def _peer(config: Config, name: str) -> tuple[float, float]:
    started = time.perf_counter()
    import transformers

    source = str(config.init).removeprefix("hf:")
    reader: Any = transformers.AutoTokenizer.from_pretrained(source)

    def examples(path: Any) -> list[dict[str, Any]]:
        with open(path, encoding="utf-8-sig") as file:
            rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
            return [
                {**reader(x["#1 String"], x["#2 String"]), "label": int(x["Quality"])} for x in rows
            ]

    with tempfile.TemporaryDirectory() as folder:
        settings = trainer_settings(config, folder, name)
        trainer = transformers.Trainer(
            transformers.AutoModelForSequenceClassification.from_pretrained(source),
            settings,
            train_dataset=examples(config.data.train),
            processing_class=reader,
        )
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
        found: Any = trainer.predict(examples(config.data.valid))  # type: ignore[arg-type]
        accuracy = (found.predictions.argmax(-1) == found.label_ids).mean()
        return time.perf_counter() - started, float(accuracy)
