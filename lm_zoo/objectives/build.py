"""From a config to its objective."""

import flax.linen as nn

import lm_zoo.objectives.denoising
import lm_zoo.objectives.glove
import lm_zoo.objectives.masked_lm
import lm_zoo.objectives.next_token
import lm_zoo.objectives.ppo
import lm_zoo.objectives.preference
import lm_zoo.objectives.sft
import lm_zoo.objectives.supervised
import lm_zoo.objectives.translation
import lm_zoo.objectives.truncated
import lm_zoo.objectives.two_way
import lm_zoo.objectives.word2vec  # noqa: F401  (these register the zoo's own objectives)
from lm_zoo.config import Config
from lm_zoo.data.tokenizer import Tokenizer
from lm_zoo.objectives.objective import Objective
from lm_zoo.registry import lookup


def build_objective(config: Config, module: nn.Module, tokenizer: Tokenizer) -> Objective:
    return lookup("objective", config.objective)(config, module, tokenizer)
