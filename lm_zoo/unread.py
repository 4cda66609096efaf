"""Which of a user's overrides a run would never read, so that none is ignored in silence."""

from lm_zoo import fields
from lm_zoo.config import Config
from lm_zoo.evaluation.config import ALIGNING, LABELLED
from lm_zoo.models.config import BEFORE_TRANSFORMERS

_ON_VECTORS = ("cbow", "skipgram", "glove")
_ON_TOKENS = ("next_token", "truncated", "two_way", "masked_lm", "denoising", "translation", "sft")
_BY_OBJECTIVE = {
    "vectors.": _ON_VECTORS,
    "masking.": ("masked_lm",),
    "noise.": ("denoising",),
    "dpo.": ("dpo",),
    "ppo.": ("ppo",),
    "finetune.": (*LABELLED, *ALIGNING),
    "label_smoothing": (*_ON_TOKENS, "classify", "tag"),
    "z_loss": _ON_TOKENS,
}
_BY_EARLY_KIND = {
    "model.order": ("ngram", "nplm"),
    "model.direct": ("nplm",),
    "model.cell": ("recurrent", "seq2seq", "elmo"),
    "model.alignment_width": ("seq2seq",),
    **dict.fromkeys(("model.smoothing", "model.add_k", "model.discount_fallback"), ("ngram",)),
    **dict.fromkeys(("model.filters", "model.word_bytes"), ("elmo",)),
}
_OF_TRANSFORMERS = ("attention", "heads", "kv_heads", "head_size", "norm", "activation", "position")
_BY_OPTIMIZER = {
    "optimizer.beta1": ("adamw", "muon", "adafactor"),
    "optimizer.beta2": ("adamw", "muon", "adadelta"),
    "optimizer.epsilon": ("adamw", "muon", "adadelta", "row_adagrad"),
    "optimizer.momentum": ("muon", "sgd"),
}
_BY_SCHEDULE = {
    "optimizer.final_rate_scale": ("cosine", "linear", "trapezoid"),
    "optimizer.cooldown_fraction": ("trapezoid",),
    "optimizer.stair": ("stairs",),
}


def unread_overrides(config: Config) -> list[str]:
    """A part that a user has registered may read anything."""
    model, unread = config.model, list[str]()
    tables = [
        (_BY_OBJECTIVE, config.objective, {x for some in _BY_OBJECTIVE.values() for x in some}),
        (_BY_EARLY_KIND, model.kind, {*BEFORE_TRANSFORMERS, "gpt", "bert", "encoder_decoder"}),
        (_BY_OPTIMIZER, config.optimizer.kind, None),
        (_BY_SCHEDULE, config.optimizer.schedule, None),
    ]
    for table, chosen, known in tables:
        if known is None or chosen in known:
            unread += [prefix for prefix, readers in table.items() if chosen not in readers]
    if not model.is_transformer:
        unread += [f"model.{name}" for name in _OF_TRANSFORMERS]
    if model.kind in ("ngram", "nplm", "vectors"):
        unread.append("model.layers")
    if model.kind == "ngram":
        unread += ["optimizer.", "model.width", "model.dropout", "batch_size", "steps", "epochs"]
    if config.reads_examples and config.objective != "ppo":
        unread.append("eval_tokens")
    values = fields.flatten(config)
    return [x for x in config.overridden if x.startswith(tuple(unread)) and values[x]]
