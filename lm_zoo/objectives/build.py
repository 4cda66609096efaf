"""From a config to its objective."""

import flax.linen as nn

import lm_zoo.objectives.next_token  # noqa: F401  (registers the zoo's own objectives)
from lm_zoo.config import Config
from lm_zoo.data.tokenizer import Tokenizer
from lm_zoo.objectives.objective import Objective
from lm_zoo.registry import lookup


def build_objective(config: Config, module: nn.Module, tokenizer: Tokenizer) -> Objective:
    return lookup("objective", config.objective)(config, module, tokenizer)
