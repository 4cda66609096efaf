"""Every command and its Python call, cold and warm, on a small input and one ten times as large."""

import argparse
import contextlib
import itertools
import os
import shlex
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from scripts.benchmark.harness import print_header, print_row, time_command, time_python

GPT2, BERT = "hf:openai-community/gpt2", "hf:google-bert/bert-base-uncased"
CHAT = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"
TINY = {"steps": 20, "eval_tokens": 2048, "data.train": "text1"}


class Case(NamedTuple):
    command: str  # whatever it makes is named `out`
    call: str = ""  # the same in Python, on `model` if there is one
    model: str = ""
    stdin: str = ""


def _run(verb: str, changes: dict[str, Any], in_python: bool = True) -> Case:
    changes = TINY | changes
    flags = shlex.join(f"--config.{name}={value}" for name, value in changes.items())
    workdir = ", f'out/{call}'" * (verb != "prepare")
    call = f"lm_zoo.{verb}(lm_zoo.load_config('gpt2/tiny', {changes}){workdir})"
    return Case(
        f"{verb} --config=gpt2/tiny {flags}{' --workdir=out' * bool(workdir)}", call * in_python
    )


def cases(n: int) -> dict[str, Case]:
    """`n` is 1 for the small input, and 10 for the large."""
    lines, exported = f"open('lines{n}').read().splitlines()", "tiny" if n == 1 else GPT2
    return {
        "plan: GPT-2 small, GPT-3": Case(
            f"plan --config={'gpt2/small' if n == 1 else 'gpt3/175b'}"
        ),
        "prepare: text": _run("prepare", {"data.train": f"text{n}"}),
        "train: text": _run("train", {"data.train": f"text{n}"}),
        "train: vocabulary": _run("train", {"model.vocab_size": 4096 * n}, False),
        "train: context": _run("train", {"seq_len": 128 * n, "batch_size": 2}, False),
        "eval: text": Case(f"eval --data=test{n}", f"model.perplexity('test{n}')", "tiny"),
        "generate: prompts": Case(
            f"generate --data=lines{n} --max_tokens=20",
            f"model.generate({lines}, max_tokens=20)",
            GPT2,
        ),
        "predict: texts": Case(
            f"predict --data=masked{n}",
            f"model.predict({lines.replace('lines', 'masked', 1)})",
            BERT,
        ),
        "embed: texts": Case(f"embed --data=lines{n}", f"model.embed({lines})", BERT),
        "chat: turns": Case(
            "chat --max_tokens=20",
            f"[*map(model.chat(max_tokens=20).reply, {lines}[:{n}])]",
            CHAT,
            "Tell me more.\n" * n,
        ),
        "export: 1M, 124M parameters": Case(
            "export --out=out", "model.export(f'out/{call}')", exported
        ),
        "sweep: runs": _run("sweep", {"sweep.seeds": [*range(n)], "steps": 5}, n == 1),
        "fit: runs": Case(f"fit --runs=runs{n}.csv", f"lm_zoo.fit('runs{n}.csv')"),
        "report: runs": Case(
            f"report runs{n}.csv --out=out/a.html", f"lm_zoo.report(['runs{n}.csv'], 'out/a.html')"
        ),
    }


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", type=Path, required=True, help="some MB of text, in lines")
    parser.add_argument("--only", nargs="+", default=[""], help="commands, or `starts`")


def run(arguments: argparse.Namespace) -> None:
    """Cold is with no token cache or compiled program. Published models are already on disk."""
    text, only = arguments.data.read_text("utf-8-sig"), tuple(arguments.only)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        os.environ["LM_ZOO_CACHE"] = cache = f"{scratch}/cache"
        _write_inputs(text)
        time_command(*shlex.split(_run("train", {}).command.replace("=out", "=tiny")))
        if "starts".startswith(only):
            _starts()
        print_header("command: what grows", "size", "cold", "warm", "GB", "Python", "again")
        for name, n in itertools.product(filter(lambda x: x.startswith(only), cases(1)), (1, 10)):
            case, runs = cases(n)[name], []
            shutil.rmtree(cache, ignore_errors=True)
            for _ in range(2):
                flags = shlex.split(case.command) + [f"--model={case.model}"] * bool(case.model)
                runs.append(time_command(*flags, stdin=case.stdin))
                shutil.rmtree("out", ignore_errors=True)
            peak, calls = max(x.peak for x in runs), ["", ""]
            if case.call:
                calls = time_python("-c", _program(case)).output.split()[-2:]
                shutil.rmtree("out", ignore_errors=True)
            print_row(name, f"{n}x", *(f"{x.seconds:.1f}" for x in runs), f"{peak:.2f}", *calls)


def _starts() -> None:
    def resumed(name: str, *flags: str) -> list[list[str]]:
        run = ["train", f"--config={name}", f"--workdir=resumed/{name}", *flags]
        return [[*run, f"--config.stop_at={step}"] for step in (1, 2)]

    small = ("--config.data.train=text10", "--config.data.valid=test1", "--config.batch_size=1")
    pairs = {
        "--help": [["--help"]] * 2,
        "list": [["list"]] * 2,
        "the quickstart, to the end of a step": resumed("quickstart"),
        "GPT-2 small, to the end of a step": resumed("gpt2/small", *small),
        "GPT-2's first token": [["generate", f"--model={GPT2}", "--max_tokens=1"]] * 2,
    }
    print_header("start", "first", "second", "GB")
    for name, commands in pairs.items():
        cells = []
        for command in commands:
            started, (seconds, peak, _) = time.time(), time_command(*command)
            if command[0] == "train":  # which logs its step, and then saves
                log = Path(command[2].removeprefix("--workdir="), "metrics.jsonl")
                seconds = log.stat().st_mtime - started
            cells.append(f"{seconds:.2f}")
        print_row(name, *cells, f"{peak:.2f}")


def _program(case: Case) -> str:
    """It prints the seconds to the end of the first call, imports included, and of a second."""
    loading = f"model = lm_zoo.load({case.model!r})" if case.model else ""
    return f"""
import time
started = time.perf_counter()
import lm_zoo
{loading}
for call in range(2):
    {case.call}
    print(f"{{time.perf_counter() - started:.2f}}")
    started = time.perf_counter()
"""


def _write_inputs(text: str) -> None:
    lines = [" ".join(line.split()[:24]) for line in text.splitlines() if len(line.split()) > 4]
    for n in (1, 10):
        Path(f"text{n}").write_text(text[: n * len(text) // 10])
        Path(f"test{n}").write_text(text[-n * len(text) // 100 :])
        Path(f"lines{n}").write_text("\n".join(lines[: 8 * n]))
        Path(f"masked{n}").write_text("\n".join(f"{line} [MASK]." for line in lines[: 8 * n]))
        grid = itertools.product((1e7 * 2**k for k in range(6)), range(5 * n))
        runs = ((size, 1e9 * 30 ** (k / 5 / n)) for size, k in grid)
        rows = (f"{x},{y},{1.7 + 400 / x**0.34 + 400 / y**0.28}\n" for x, y in runs)
        Path(f"runs{n}.csv").write_text("parameters,tokens,loss\n" + "".join(rows))
