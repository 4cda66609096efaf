"""Times lm-zoo beside its peers, on this machine and in one run. docs/speed.md has each command.

It needs PyTorch and the `peers` extra, and a machine that is doing nothing else.
"""

import argparse
import importlib

BENCHMARKS = (
    *("step", "time_to_loss", "generate", "finetune", "sft", "few_shot", "word2vec", "ngram"),
    *("lstm", "batches", "overhead", "commands", "prepare", "open_cache", "sentiment"),
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for name in BENCHMARKS:
        module = importlib.import_module(f"scripts.benchmark.{name}")
        command = commands.add_parser(name, help=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    arguments = parser.parse_args()
    arguments.run(arguments)
