"""Adds what this version writes to the archives that every later one must open.

    python -m tests.stored.make

Run it when a stored format changes, and keep the older archives.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

from lm_zoo.training.metrics import read_metrics
from lm_zoo.training.workdir import FORMAT
from tests.forked import Forked
from tests.zoo import KINDS, command, write_texts

NO_DROPOUT = {"model.dropout": 0.0}  # whose draws belong to a version of JAX


def last_losses(workdir):
    runs = sorted(path.parent for path in workdir.rglob("config.json"))
    return [read_metrics(run)[-1]["valid_loss"] for run in runs]


def make(folder):
    """Each run is stopped half way, beside the command and the losses of a whole one."""
    write_texts(folder)
    Forked(command("gpt", "backbone"), folder).finish()
    expected = {}
    for kind in KINDS:
        changes = NO_DROPOUT | {"data.cache": "cache" if kind == "gpt" else "scratch/cache"}
        changes |= {"keep_checkpoints": 1, "data.valid": "lines.txt" if kind == "ngram" else None}
        Forked(command(kind, f"scratch/{kind}", **changes), folder).finish()
        Forked(command(kind, kind, stop_at=4, **changes), folder).finish()
        losses = last_losses(folder / "scratch" / kind)
        expected[kind] = {"command": command(kind, kind, **changes), "losses": losses}
    (folder / "expected.json").write_text(json.dumps(expected, indent=1))
    for name in ("scratch", "backbone", "cache/.fingerprints"):
        shutil.rmtree(folder / name, ignore_errors=True)
    for record in (*folder.rglob("config.json"), *folder.rglob("commit_success.txt")):
        record.write_text(record.read_text().replace(str(folder), "/elsewhere"))


if __name__ == "__main__":
    archive = Path(__file__).with_name(f"format-{FORMAT}")
    assert not archive.with_suffix(".tar.xz").exists(), "this format has its archive"
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(os.path.realpath(scratch)))
        shutil.make_archive(str(archive), "xztar", scratch)
