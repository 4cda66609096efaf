"""Every task behind one call, for `eval` and for a run's own evaluations.

Each task's code loads on use, because counted models and word vectors need no JAX.
"""

from collections.abc import Callable
from typing import Any

from lm_zoo.data.dialogues import read_exchanges
from lm_zoo.data.labelled import read_examples
from lm_zoo.errors import require
from lm_zoo.evaluation.config import (
    IN_CONTEXT,
    LABELLED,
    ON_DIALOGUES,
    ON_WORDS,
    REWRITING,
    EvalConfig,
)

Result = dict[str, Any]


def open_task(config: EvalConfig) -> Callable[[Any], Result]:
    """Reads the task's examples now, and gives what scores a model on them."""
    if config.task in IN_CONTEXT:
        from lm_zoo.evaluation.in_context import InContext

        in_context = InContext(config)
        return lambda model: in_context.run(model.continuations, model.writer)
    if config.task in REWRITING:
        from lm_zoo.evaluation.rewriting import read_pairs, score_rewriting

        require(config.data, "--data is missing; name a file of sources and targets")
        pairs = read_pairs(config)
        return lambda model: score_rewriting(config, pairs, model.writer)
    if config.task in ON_WORDS:
        from lm_zoo.evaluation.word_tasks import open_word_task

        score = open_word_task(config)
        return lambda model: score(model.lexicon)
    if config.task in LABELLED:
        examples = config.data and read_examples(config.task, config.data, config.reading)
        return lambda model: model.predictor(config.task).score(
            (examples or model.validation_examples(config.task))[: config.limit]
        )
    if config.task in ON_DIALOGUES:
        given = config.data and read_exchanges(
            ON_DIALOGUES[config.task], config.data, config.reading
        )

        def on_dialogues(model: Any) -> Result:
            ranker = config.task == "preference" and model.ranker
            exchanges = (given or model.validation_examples(config.task))[: config.limit]
            return ranker.score(exchanges) if ranker else model.score_answers(exchanges, config)

        return on_dialogues
    options: Any = {"limit": config.limit, "reading": config.reading}
    if config.task == "gradients":
        return lambda model: model.gradients(config.data, **options)
    options["batch_size"] = config.batch_size
    if config.task == "perplexity":
        options |= {"stride": config.stride, "mix": config.mix, "mix_weight": config.mix_weight}
        return lambda model: model.perplexity(config.data, **options)
    return lambda model: model.loss(config.data, **options)
