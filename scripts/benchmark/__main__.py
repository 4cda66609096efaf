"""Times lm-zoo beside its peers, on this machine and in one run.

  python -m scripts.benchmark step --shape=4x256
  python -m scripts.benchmark time_to_loss --data=novels100/
  python -m scripts.benchmark prepare --data=novels100/
  python -m scripts.benchmark open_cache
  python -m scripts.benchmark finetune --data=glue/MRPC
  python -m scripts.benchmark few_shot --data=piqa/
  python -m scripts.benchmark ngram --data=novels100/ --test=book.txt
  python -m scripts.benchmark word2vec --data=novels100/ --tasks=word_eval/
  python -m scripts.benchmark lstm
  python -m scripts.benchmark sentiment runs/sentiment --data=glue/SST-2/dev.tsv

It needs PyTorch and the `peers` extra, and a machine that is doing nothing else.
"""

import argparse

from scripts.benchmark import (
    few_shot,
    finetune,
    lstm,
    ngram,
    open_cache,
    prepare,
    sentiment,
    step,
    time_to_loss,
    word2vec,
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    for module in (
        step,
        time_to_loss,
        prepare,
        sentiment,
        open_cache,
        finetune,
        few_shot,
        ngram,
        word2vec,
        lstm,
    ):
        command = commands.add_parser(module.__name__.rpartition(".")[2], help=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    arguments = parser.parse_args()
    arguments.run(arguments)
