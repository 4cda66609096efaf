"""A workdir is a model: its config, tokenizer, checkpoints and metrics, and no code."""

import contextlib
import dataclasses
import importlib.metadata
import os
import platform
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lm_zoo
from lm_zoo import fields
from lm_zoo.config import DURATIONS, Config
from lm_zoo.data.tokenizer import Tokenizer
from lm_zoo.errors import UserError, require
from lm_zoo.locks import alone_in
from lm_zoo.storage import (
    as_path,
    foreign_names,
    names_in,
    read_json,
    read_record,
    write_json,
    write_whole,
)

FORMAT = 2
# What may differ on resume, because it leaves the experiment the same.
_FREE_PARTS = ("decoding.", "reference.", "sweep.")
FREE_FIELDS = {
    *("micro_batch_size", "model.remat", "model.scan", "profile_steps", "ppo.drawn_at_once"),
    *("parallel.fsdp", "parallel.tensor", "parallel.chips"),
    *("log_every", "eval_every", "eval_tokens", "sample_tokens", "stop_at", "year", "overridden"),
    *("checkpoint_every", "checkpoint_minutes", "keep_checkpoints", "milestones"),
    *("evaluations", "tasks", "best_by", "finetune.rows", "finetune.pairs"),
    *(name for name in fields.flatten(Config()) if name.startswith(_FREE_PARTS)),
    *("data.train", "data.valid", "data.cache", "data.prepared"),  # the content is compared instead
    *("ppo.reward", "ppo.pretraining"),
}
_LIBRARIES = (
    "jax",
    "jaxlib",
    "flax",
    "optax",
    "orbax-checkpoint",
    "numpy",
    "tokenizers",
    "sentencex",
    "jinja2",
)


class Workdir:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = as_path(path)
        self.name = str(self.path)
        self.checkpoints = self.path / "checkpoints"
        self.ngrams = self.path / "ngrams"  # in their place, for a model that is counted
        self.reference = self.path / "reference"  # DPO's and PPO's first weights
        self._record_path = self.path / "config.json"
        self._tokenizer_path = self.path / "tokenizer.json"

    def record(self) -> dict[str, Any] | None:
        """The content of config.json, if this folder is a workdir."""
        record = read_record(self._record_path, FORMAT)
        require(
            not record or record["lm_zoo"]["format"] == FORMAT,
            f"{self.path} is from before the first release; open it with the commit in config.json",
        )
        return record

    def config(self) -> Config:
        config = Config()
        saved = {name: value for name, value in self._existing_record().items() if name != "lm_zoo"}
        fields.assign(config, fields.flatten_json(saved, fields.flatten(config)))
        config.model.resolve(config.seq_len)  # a record need not hold every derived field
        return config

    def text_keys(self) -> dict[str, str]:
        """What identifies the content of `data.train` and `data.valid`."""
        return self._existing_record()["lm_zoo"]["text"]

    def tokenizer(self) -> Tokenizer:
        return Tokenizer.open(self._tokenizer_path, self._existing_record()["lm_zoo"]["end_token"])

    def arrays(
        self, shapes: object, place: Any, step: int | str | None = None, average: int = 1
    ) -> dict[str, Any]:
        from lm_zoo.training.checkpoints import restore_weights  # `prepare` needs no JAX
        from lm_zoo.training.metrics import best_step, read_metrics

        if isinstance(step, str):
            require(step == "best", f"--step is a number or best, not {step!r}")
            step = best_step(read_metrics(self.path))
            require(step, f"{self.path} has no best step; train with --config.best_by=loss")
        return restore_weights(self.checkpoints, place, step, average)

    def has_tokenizer(self) -> bool:
        return self._tokenizer_path.exists() and self.record() is not None

    @contextlib.contextmanager
    def claim(self) -> Iterator[None]:
        """Holds the folder for one run."""
        require(
            self.path.is_dir() or not self.path.exists(),
            f"{self.path} is a file; choose a folder as --workdir",
        )
        if self.record() is None:
            others = foreign_names(self._record_path)
            require(
                not others,
                f"{self.path} holds files that are not a run's ({', '.join(others[:3])}); "
                "choose a new or empty --workdir",
            )
        with alone_in(self.path):
            yield

    def require_same_experiment(self, config: Config, text_keys: dict[str, str]) -> None:
        """Values that `config` has yet to derive from its data are passed over."""
        if self.record() is None:
            return
        saved = self.config()
        underived = {"steps"} if not config.steps else set()
        underived |= {"model.vocab_size"} if not config.model.vocab_size else set()
        free = {*FREE_FIELDS, *DURATIONS[1:], *underived}
        has_steps = any(map(str.isdecimal, names_in(self.checkpoints)))
        if has_steps and _has_moved(saved.init or "", config.init or ""):
            free.add("init")
        differences = fields.differences(saved, config, free)
        origins = {"data.train": saved.data.train, "data.valid": saved.data.valid}
        origins["ppo.pretraining"] = saved.ppo.pretraining
        differences = differences or [
            f"{name} holds other text than it did at {origin or 'first'}"
            for name, origin in origins.items()
            if self.text_keys().get(name) != text_keys.get(name)
        ]
        require(
            not differences,
            f"{self.path} holds a different experiment: {'; '.join(differences)}. "
            "Restore that, or choose another --workdir",
        )

    def write(self, config: Config, text_keys: dict[str, str], tokenizer: Tokenizer) -> None:
        """The record goes first, because it is what marks the folder as ours."""
        about = {
            "format": FORMAT,
            "version": lm_zoo.__version__,
            "commit": commit(),
            "python": platform.python_version(),
            "libraries": {name: importlib.metadata.version(name) for name in _LIBRARIES},
            "text": text_keys,
            "end_token": tokenizer.end_token,
        }
        settings = {name: x for name, x in dataclasses.asdict(config).items() if name != "sweep"}
        write_json(self._record_path, {**settings, "lm_zoo": about})
        if not self._tokenizer_path.exists():
            write_whole(self._tokenizer_path, tokenizer.as_json.encode())

    def _existing_record(self) -> dict[str, Any]:
        record = self.record()
        if record is None:
            raise UserError(f"{self.path} is not a workdir; give a folder that `train` made")
        return record


def _has_moved(then: str, now: str) -> bool:
    """As on another machine: nothing is at the old path, and the new one ends alike."""
    return os.path.isabs(then) and not os.path.exists(then) and Path(then).name == Path(now).name


def commit() -> str | None:
    """Of the checkout that is running, marked if it has changes, or the one that pip installed."""
    root = Path(lm_zoo.__file__).parent.parent
    if noted := read_json(root / "commit.json"):  # a launcher's snapshot
        return noted
    if not (root / ".git").exists():
        origin = read_json(root / f"lm_zoo-{lm_zoo.__version__}.dist-info" / "direct_url.json")
        return (origin or {}).get("vcs_info", {}).get("commit_id")
    describe = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=40"]
    try:
        return subprocess.check_output(describe, text=True, stderr=subprocess.DEVNULL).strip()
    except (OSError, subprocess.CalledProcessError):
        return None
