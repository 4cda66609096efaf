"""Time and memory of `lm-zoo prepare` at two sizes, beside the tokenizer's own batch speed."""

import argparse
import tempfile
import time
from pathlib import Path

import tokenizers

from scripts.benchmark.harness import print_header, print_row, time_command


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", type=Path, required=True, help="a folder of .txt files")
    parser.add_argument("--copies", type=int, nargs="+", default=[1, 10])


def run(arguments: argparse.Namespace) -> None:
    """The copies are joined in one file, which is the hard case for memory."""
    text = "".join(p.read_text("utf-8-sig") for p in sorted(arguments.data.glob("*.txt"))).encode()
    print_header("input, MB", "tokenizer", "seconds", "MB/s", "peak MB", "of the tokenizer's speed")
    best = 0.0
    for copies in arguments.copies:
        with tempfile.TemporaryDirectory() as scratch:
            source, megabytes = Path(scratch, "text.txt"), copies * len(text) / 1e6
            with source.open("wb") as file:
                file.writelines([text] * copies)
            runs = {"trained first": _prepare(source, Path(scratch, "first"))}
            tokenizer = next(Path(scratch).rglob("tokenizer.json"))
            given = [
                f"--config.tokenizer.pretrained={tokenizer}",
                "--config.tokenizer.vocab_size=0",
            ]
            runs["given"] = _prepare(source, Path(scratch, "second"), *given)
            best = best or _own_speed(tokenizer, text.decode())
        for name, (seconds, peak) in runs.items():
            speed = megabytes / seconds
            cells = f"{seconds:.1f}", f"{speed:.1f}", f"{peak:.0f}", f"{speed / best:.0%}"
            print_row(f"{megabytes:.0f}", name, *cells)
    print(f"\n`encode_batch_fast` alone, on text in memory, at its best split: {best:.1f} MB/s")


def _prepare(source: Path, cache: Path, *flags: str) -> tuple[float, float]:
    """Seconds and peak megabytes of the whole command."""
    paths = (f"--config.data.train={source}", f"--config.data.cache={cache}")
    seconds, peak, _ = time_command("prepare", "--config=modern/tiny", *flags, *paths)
    return seconds, 1000 * peak


def _own_speed(path: Path, text: str) -> float:
    tokenizer, text, speeds = tokenizers.Tokenizer.from_file(str(path)), text[: 2**25], []
    for size in (2**10, 2**14):
        pieces = [text[start : start + size] for start in range(0, len(text), size)]
        batch, started = 2**22 // size, time.perf_counter()
        for start in range(0, len(pieces), batch):
            tokenizer.encode_batch_fast(pieces[start : start + batch], add_special_tokens=False)
        speeds.append(len(text.encode()) / 1e6 / (time.perf_counter() - started))
    return max(speeds)
