"""The whole line of language models on one training step.

Names load on first use, so that importing the package is instant and changes nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lm_zoo.config import Config
    from lm_zoo.configs import load_config
    from lm_zoo.data.chat import Message
    from lm_zoo.errors import DivergedError, StoppedError, UserError
    from lm_zoo.language_model import LanguageModel
    from lm_zoo.laws.fit import fit
    from lm_zoo.loading import load
    from lm_zoo.ngram_model import NGramModel
    from lm_zoo.registry import register
    from lm_zoo.reporting.report import report
    from lm_zoo.sweeps.sweep import sweep
    from lm_zoo.training.preparation import prepare
    from lm_zoo.training.start import train
    from lm_zoo.word_vectors import WordVectors

__version__ = "0.1.0"
__all__ = [
    "Config",
    "DivergedError",
    "LanguageModel",
    "Message",
    "NGramModel",
    "StoppedError",
    "UserError",
    "WordVectors",
    "fit",
    "load",
    "load_config",
    "prepare",
    "register",
    "report",
    "sweep",
    "train",
]

_HOMES = {
    "Config": "config",
    "DivergedError": "errors",
    "LanguageModel": "language_model",
    "Message": "data.chat",
    "NGramModel": "ngram_model",
    "StoppedError": "errors",
    "UserError": "errors",
    "WordVectors": "word_vectors",
    "fit": "laws.fit",
    "load": "loading",
    "load_config": "configs",
    "prepare": "training.preparation",
    "register": "registry",
    "report": "reporting.report",
    "sweep": "sweeps.sweep",
    "train": "training.start",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lm_zoo' has no attribute {name!r}")
    return getattr(importlib.import_module(f"lm_zoo.{_HOMES[name]}"), name)
