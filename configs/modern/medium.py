"""The modern recipe at depth 20, on FineWeb; --config.model.layers=N gives any other size.

    scripts/run train --config=modern/medium --workdir=runs/modern-medium

Meant for 8 H100s. No result is published for this size.
"""

from lm_zoo.config import Config
from lm_zoo.configs.modern._family import modern_on_fineweb


def get_config() -> Config:
    return modern_on_fineweb(depth=20, micro_batch_size=16)
