"""From no model to a chat: pre-training, SFT, a reward model and PPO, at a size for a laptop.

    python -m examples.instruct runs/instruct [STEPS]

The text is Python's own library, and the instructions ask what its functions do.
"""

import ast
import json
import random
import sys
from pathlib import Path
from typing import Any

import lm_zoo
from lm_zoo.data.builtin import library_folder


def write_data(folder: Path) -> None:
    """A docstring's first line is the answer, and is preferred to its own words shuffled."""
    rows, rng = [], random.Random(0)
    for path in sorted(library_folder().glob("[a-f]*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.FunctionDef) and (about := ast.get_docstring(node)):
                words = about.splitlines()[0].split()
                answer, worse = " ".join(words), " ".join(rng.sample(words, len(words)))
                row = {"prompt": f"What does {node.name} do?", "response": answer}
                rows += [row | {"chosen": answer, "rejected": worse}] * (answer != worse)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "data.json").write_text(json.dumps(rows))


def main(folder: Path, steps: int) -> None:
    def train(name: str, stage: str, settings: dict[str, Any]) -> None:
        print(stage, lm_zoo.train(lm_zoo.load_config(name, settings), folder / stage))

    def align(stage: str, init: str, rate: float, more: dict[str, Any]) -> None:
        settings = {"init": folder / init, "data.train": folder / "data.json", "seq_len": 64}
        settings |= {"steps": steps // 2, "batch_size": 16, "optimizer.learning_rate": rate}
        train(f"align/{stage}", stage, settings | more)

    write_data(folder)
    train("modern/tiny", "base", {"steps": steps, "model.layers": 2, "seq_len": 64})
    align("sft", "base", 2e-3, {})
    align("reward", "sft", 5e-4, {})
    drawing = {"ppo.max_tokens": 24, "ppo.minibatches": 2, "evaluations": 1}
    align("ppo", "sft", 1e-4, {"ppo.reward": folder / "reward", **drawing})

    conversation = lm_zoo.load(folder / "ppo").chat(max_tokens=24, top_k=20)
    for question in ("What does close do?", "What does read do?"):
        print(">>>", question, "\n" + conversation.reply(question))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 300)
