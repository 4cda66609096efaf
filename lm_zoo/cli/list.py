"""Shows the zoo: each config with its year, parameters and training data.

lm-zoo list
"""

from typing import Any

from absl import flags

from lm_zoo.cli.arguments import Overrides
from lm_zoo.configs import load_config, shipped_names
from lm_zoo.scaling.accounting import count_parameters


def define_flags(values: flags.FlagValues) -> None:
    """It has none of its own."""


def run(values: flags.FlagValues, overrides: Overrides) -> dict[str, Any]:
    rows = []
    for name in shipped_names():
        config = load_config(name).resolve()
        config.fit_vocabulary(config.tokenizer.vocab_size)
        parameters, data = count_parameters(config.model), config.data.train
        rows.append({"config": name, "year": config.year, "parameters": parameters, "data": data})
    rows.sort(key=lambda row: (str(row["config"]).partition("/")[0], row["parameters"]))
    if not values.json:
        print(f"{'config':<16}{'year':<6}{'parameters':>14}  training data")
        for row in rows:
            print("{config:<16}{year!s:<6}{parameters:>14,}  {data}".format(**row))
    return {"configs": rows}
