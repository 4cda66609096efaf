"""What a run will take, worked out from its config alone."""

import logging
from typing import Any

from lm_zoo.config import Config
from lm_zoo.configs import ConfigLike
from lm_zoo.data.tokenizer import Tokenizer
from lm_zoo.errors import UserError, require
from lm_zoo.scaling.chips import Pod, parse_pod
from lm_zoo.scaling.costs import Costs
from lm_zoo.scaling.layouts import MeshShape, mesh_shape
from lm_zoo.scaling.memory import bytes_per_chip
from lm_zoo.training.preparation import Text, settle

log = logging.getLogger(__name__)

USUAL_MFU = 0.4


def plan(
    config: ConfigLike, chips: str | None = None, *, mfu: float = USUAL_MFU, compiled: bool = False
) -> dict[str, Any]:
    """On `chips`, or the config's own pod, or one chip. A length in epochs gives no totals.

    With `compiled`, memory is the compiler's figure for this machine's devices.
    """
    config = settle(config)
    require(config.model.kind != "ngram", "an n-gram model's size follows from its text; train it")
    if config.objective in ("reward", "dpo", "ppo"):
        log.warning("These figures are for one answer to each prompt, and leave out any rollout")
    require(0 < mfu <= 1, "mfu is a share of the chips' peak, above 0 and up to 1")
    pod = parse_pod(chips) if chips else None if compiled else _own_pod(config)
    count = pod.size if pod else max(1, config.parallel.fsdp) * config.parallel.tensor
    if compiled:
        from lm_zoo.training import analysis

        count = analysis.count_devices(pod.size if pod else None)
    shape, costs = check_layout(config, count, pod), Costs(config)
    result: dict[str, Any] = {
        "parameters": costs.parameters,
        "non_embedding_parameters": costs.non_embedding_parameters,
        "flops_per_token": costs.flops_per_token(config.seq_len),
        "chips": count,
        **shape._asdict(),
        "bytes_per_chip": bytes_per_chip(config, *shape),
    }
    if compiled:
        result["bytes_per_chip"] = analysis.compiled_bytes(config)
    if config.epochs:
        return result
    steps, flops = config.fit_duration(0, costs.parameters), costs.flops()
    tokens = config.timeline().tokens(steps)
    result |= {"steps": steps, "tokens": tokens, "flops": flops}
    result["flops_6nd"] = 6.0 * costs.parameters * tokens
    if pod:
        chip_hours = flops / (mfu * pod.chip.flops) / 3600
        result |= {"assumed_mfu": mfu, "chip_hours": chip_hours, "hours": chip_hours / pod.size}
    return result


def _own_pod(config: Config) -> Pod | None:
    """None if overrides of the model or batch, rather than of the layout, no longer suit it."""
    pod = parse_pod(config.parallel.chips) if config.parallel.chips else None
    if pod and not any(name.startswith("parallel.") for name in config.overridden):
        try:
            check_layout(config, pod.size, pod)
        except UserError as error:
            log.warning("On %s, %s. These figures are for no pod", pod.name, error)
            return None
    return pod


def check_layout(config: Config, chips: int, pod: Pod | None = None) -> MeshShape:
    """Of a settled config, whose vocabulary it also settles."""
    settle_vocabulary(config)
    return mesh_shape(config, chips, pod)


def settle_vocabulary(config: Config) -> None:
    """Without reading the text, wherever the config gives the size."""
    if not config.model.vocab_size:
        config.fit_vocabulary(config.tokenizer.vocab_size or _tokenizer_size(config))


def _tokenizer_size(config: Config) -> int:
    if name := config.tokenizer.pretrained:
        return Tokenizer.open(name, config.tokenizer.end_token).vocab_size
    return Text(config).tokenizer().vocab_size
