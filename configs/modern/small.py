"""The modern recipe at depth 12, on FineWeb; --config.model.layers=N gives any other size.

    scripts/run train --config=modern/small --workdir=runs/modern-small

Meant for 8 H100s. The record, with what `_family.py` leaves out, reaches 3.275 in 802M tokens.
"""

from lm_zoo.config import Config
from lm_zoo.configs.modern._family import modern_on_fineweb


def get_config() -> Config:
    return modern_on_fineweb(depth=12, micro_batch_size=32)
