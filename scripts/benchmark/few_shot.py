"""Few-shot PIQA from start to finish, beside lm-evaluation-harness."""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import lm_zoo
from scripts.benchmark.harness import measured, print_header, print_row


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = "PIQA's folder, with valid.jsonl, train.jsonl and their labels"
    parser.add_argument("--data", type=Path, required=True, help=about)
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--shots", type=int, default=5)
    parser.add_argument("--limit", type=int, default=500)
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--batch_sizes", type=int, nargs="+", default=[8], help="the peer's")


def run(arguments: argparse.Namespace) -> None:
    """Each draws its own shots, so their accuracies differ by chance."""
    print_header("contestant", "seconds", "accuracy", "peak GB", "against the peer's best")
    runs = {
        f"the harness, {size} at once": measured(_peer, arguments, size)
        for size in arguments.batch_sizes
    }
    best = min(seconds for (seconds, _), _ in runs.values())
    runs["lm-zoo"] = measured(_ours, arguments, False)
    runs["lm-zoo, --same_shots"] = measured(_ours, arguments, True)
    for name, ((seconds, accuracy), peak) in runs.items():
        print_row(
            name, f"{seconds:.1f}", f"{accuracy:.3f}", f"{peak:.1f}", f"{best / seconds:.2f}x"
        )


def harness_task(name: str, valid: Path, train: Path | None = None) -> Any:
    """The harness's own definition of the task, on local files in place of the hub's."""
    import datasets
    import lm_eval.tasks
    from lm_eval.api.task import ConfigurableTask
    from lm_eval.tasks._yaml_loader import load_yaml

    def rows(path: Path) -> Any:
        found = [json.loads(line) for line in path.read_text().splitlines()]
        labels = path.with_name(f"{path.stem}-labels.lst").read_text().split()
        pairs = zip(found, labels, strict=True)
        return datasets.Dataset.from_list([row | {"label": int(label)} for row, label in pairs])

    folder = Path(lm_eval.tasks.__file__).parent / name
    config = load_yaml(folder / {"piqa": "piqa.yaml", "winogrande": "default.yaml"}[name])
    splits = datasets.DatasetDict(validation=rows(valid), train=rows(train or valid))
    return ConfigurableTask(config=config | {"custom_dataset": lambda **_: splits})


def run_harness(model: Any, task: Any, limit: int, shots: int = 0) -> tuple[Any, list[Any]]:
    """Its scores, and each item's."""
    import lm_eval

    task.set_config("num_fewshot", shots)
    task.set_fewshot_seed(0)
    name = task.config.task
    found = lm_eval.evaluate(model, {name: task}, limit=limit, log_samples=True)
    return found["results"][name], sorted(found["samples"][name], key=lambda x: x["doc_id"])


def _peer(arguments: argparse.Namespace, batch_size: int) -> tuple[float, float]:
    started = time.perf_counter()
    from lm_eval.models.huggingface import HFLM

    model = HFLM(arguments.model, dtype=arguments.dtype, batch_size=batch_size, device=_device())
    task = harness_task("piqa", arguments.data / "valid.jsonl", arguments.data / "train.jsonl")
    scores, _ = run_harness(model, task, arguments.limit, arguments.shots)
    return time.perf_counter() - started, scores["acc,none"]


def _ours(arguments: argparse.Namespace, same_shots: bool) -> tuple[float, float]:
    started = time.perf_counter()
    found = lm_zoo.load(f"hf:{arguments.model}", dtype=arguments.dtype).evaluate(
        "piqa",
        arguments.data / "valid.jsonl",
        shots=arguments.shots,
        shots_from=arguments.data / "train.jsonl",
        same_shots=same_shots,
        limit=arguments.limit,
    )
    return time.perf_counter() - started, found["accuracy"]


def _device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"
