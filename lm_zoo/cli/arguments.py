"""Flags that commands share, and the `--config.a.b=value` overrides beside them."""

import dataclasses
from typing import Any

from absl import flags

from lm_zoo import fields, hosts
from lm_zoo.cli import process
from lm_zoo.config import Config
from lm_zoo.configs import load_config
from lm_zoo.data.config import DataConfig
from lm_zoo.errors import UserError, require, suggestion

Overrides = dict[str, str]
POSITIONAL = "source"  # a command that has this flag gives it every bare argument
_SPLITTING_FIELDS = ("parallel.fsdp", "parallel.tensor")
_READING_FIELDS = (
    "data.document",
    "data.column",
    "data.source",
    "data.target",
    "data.quoted",
    "data.encoding",
    "data.skip_long_pairs",
    *("data.cut_long_pairs", "data.second", "data.label", "data.choices"),
    *("data.names", "data.header"),
)


def parse(arguments: list[str], values: flags.FlagValues) -> Overrides:
    """Fills `values`, and returns the overrides."""
    overrides, others, remaining = {}, [], list(arguments)
    while remaining:
        argument = remaining.pop(0)
        if not argument.startswith("--config.") or "config" not in values:
            others.append(argument)
            continue
        name, equals, value = argument.removeprefix("--config.").partition("=")
        if not equals:
            has_value = remaining and not remaining[0].startswith("--")
            value = remaining.pop(0) if has_value else "true"
        overrides[name] = value
    try:
        stray = values(["lm-zoo", *others])[1:]
    except flags.UnrecognizedFlagError as error:
        known = [f"--{name}" for name in values]
        if "config" in values:
            known += [f"--config.{name}" for name in fields.flatten(Config())]
        name = f"--{error.flagname}"
        raise UserError(f"{name} is not a flag here; {suggestion(name, known)}") from None
    except flags.Error as error:
        raise UserError(f"{error}; see --help") from None
    if POSITIONAL in values:
        values[POSITIONAL].value, stray = [*getattr(values, POSITIONAL), *stray], []
    require(not stray, f"{' '.join(stray[:1])} belongs to no flag; quote globs and prompts")
    return overrides


def define_config(values: flags.FlagValues) -> None:
    about = "A name from `list`, or a file. Set any field with --config.a.b=value."
    flags.DEFINE_string("config", None, about, flag_values=values)


def define_cluster(values: flags.FlagValues) -> None:
    about = "How many processes take part, where Slurm, Open MPI or a TPU pod does not say."
    flags.DEFINE_integer("num_processes", None, about, flag_values=values)
    flags.DEFINE_integer("process_id", None, "Which one this is, from 0.", flag_values=values)
    flags.DEFINE_string("coordinator", None, "HOST:PORT on process 0.", flag_values=values)


def cluster_from(values: flags.FlagValues) -> hosts.Cluster:
    return hosts.find_cluster(values.coordinator, values.num_processes, values.process_id)


def config_from(values: flags.FlagValues, overrides: Overrides) -> Config:
    require(values.config, "--config is missing; `lm-zoo list` shows the choices")
    return load_config(values.config, overrides, from_text=True)


def tokenizes_in_threads(config: Config) -> bool:
    """Whether a new run keeps the tokenizer's own threads busy. Words are split without them."""
    has_no_cache = config.data.prepared or config.reads_examples
    return not has_no_cache and config.tokenizer.kind != "words"


def define_model(values: flags.FlagValues) -> None:
    about = "A workdir, hf:NAME, a Hugging Face folder, an ARPA file or word vectors."
    flags.DEFINE_string("model", None, about, flag_values=values)
    flags.DEFINE_string("step", None, "A checkpoint's number, or best.", flag_values=values)
    flags.DEFINE_integer("average", 1, "The mean of the last N checkpoints.", flag_values=values)
    flags.DEFINE_string("dtype", "auto", "bfloat16, float32 or auto.", flag_values=values)
    about = "The file that registers the model's own modules, if it has any."
    flags.DEFINE_string("config", None, about, flag_values=values)
    define_cluster(values)


def model_from(values: flags.FlagValues, overrides: Overrides) -> Any:
    require(values.model, "--model is missing; give a workdir, hf:NAME or a Hugging Face folder")
    split = Config()
    fields.assign(
        split, {k: overrides.pop(k) for k in _SPLITTING_FIELDS if k in overrides}, from_text=True
    )
    fields.check(split)
    for name in overrides:
        require(
            name in _READING_FIELDS and "data" in values and values.data,
            f"--config.{name} cannot change a trained model; only {', '.join(_READING_FIELDS)} "
            f"apply here, to --data, and {' and '.join(_SPLITTING_FIELDS)}",
        )
    process.tune_for_jax()
    process.join(cluster_from(values))
    from lm_zoo.loading import load

    return load(
        values.model,
        dtype=values.dtype,
        config=values.config,
        step=int(values.step) if (values.step or "").isdecimal() else values.step,
        average=values.average,
        fsdp=split.parallel.fsdp,
        tensor=split.parallel.tensor,
    )


def reading_from(base: DataConfig, overrides: Overrides) -> DataConfig:
    """How to read --data: as `base` says, but for the overrides."""
    config = Config(data=dataclasses.replace(base))
    fields.assign(config, overrides, from_text=True)
    fields.check(config)
    config.data.resolve()
    return config.data


def texts_from(
    values: flags.FlagValues,
    overrides: Overrides,
    flag: str,
    aligned: bool = False,
    column: str | None = None,
) -> list[str]:
    """The text of that flag, or each one in --data."""
    text = values[flag].value
    require(text is None or not values.data, f"give --{flag} or --data, not both")
    if not values.data:
        return [] if text is None else [text]
    from lm_zoo.data.sources import read_texts

    return read_texts(
        values.data, reading_from(DataConfig(column=column or "text"), overrides), aligned
    )
