"""Orbax checkpoints, written in the background. Orbax does not notice a flipped bit, so we do.

A step holds `params` and `training` (the rest of the state) as flat arrays by name, and `notes`,
a JSON object with the progress so far and each array's shape and checksum. With several hosts,
all call everything here, and each writes and reads its own shards.
"""

import contextlib
import itertools
import logging
import re
import traceback
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from lm_zoo import hosts, storage
from lm_zoo.errors import UserError, ZooError, require
from lm_zoo.models.names import Arrays, Place, on_host, regroup
from lm_zoo.training.checksums import checksums

log = logging.getLogger(__name__)

ITEMS = ("params", "training")
# Faults of the network, the disk's server or the user's rights, which say nothing of the data.
_NOT_DAMAGE = re.compile(
    "UNAVAILABLE|DEADLINE_EXCEEDED|ABORTED|PERMISSION_DENIED|UNAUTHENTICATED|HttpError|TimeoutError"
    "|Connection\\w*Error|Stale file handle|Input/output error|Too many open files"
    "|Forbidden|PermissionError|ProxyError|RefreshError|TransportError|aiohttp\\.client_exceptions"
)


class _Best(ocp.checkpoint_managers.PreservationPolicy):
    """Orbax's own `best_fn` may delete the newest step."""

    step: int | None = None

    def should_preserve(self, checkpoints: Sequence[Any], *, context: Any) -> Sequence[bool]:
        return [checkpoint.step == self.step for checkpoint in checkpoints]


class CheckpointWriter:
    """Keeps the newest few steps, the milestones, and the step that `best` names."""

    def __init__(self, folder: Path, keep: int, milestones: Sequence[int]) -> None:
        policies, self.best = ocp.checkpoint_managers, _Best()
        options = ocp.CheckpointManagerOptions(
            preservation_policy=policies.AnyPreservationPolicy(
                [policies.LatestN(keep), policies.CustomSteps(milestones), self.best]
            ),
        )
        with hosts.together():
            # Only the holder of the workdir's lock comes here, so these are a dead run's.
            for name in storage.names_in(folder) if hosts.is_leader() else []:
                if name[0].isdecimal() and not _is_finished(folder / name):
                    storage.remove_folder(folder / name)
        self._folder = folder
        logging.getLogger("absl").addFilter(_is_news)
        # OCDBT finds its own files by an unescaped glob, and so loses them under a path with [ in
        # it. Compression costs time, and floats barely shrink.
        handlers = {
            item: ocp.PyTreeCheckpointHandler(use_ocdbt=False, use_compression=False)
            for item in ITEMS
        }
        self._manager = ocp.CheckpointManager(
            folder,
            options=options,
            item_handlers={**handlers, "notes": ocp.JsonCheckpointHandler()},
        )

    def save(self, step: int, items: Mapping[str, Arrays], progress: Mapping[str, Any]) -> None:
        notes = {
            "progress": progress,
            "shapes": {item: {k: x.shape for k, x in items[item].items()} for item in items},
            "checksums": {item: checksums(items[item]) for item in items},
        }
        arguments = ocp.args.Composite(
            notes=ocp.args.JsonSave(notes),
            **{item: ocp.args.PyTreeSave(arrays) for item, arrays in items.items()},
        )
        with self._naming_errors():
            if not self._manager.save(step, args=arguments, force=True):
                raise RuntimeError(f"step {step} is not newer than those saved")

    def check(self) -> None:
        """Raises if a background write has failed, without waiting for one."""
        with self._naming_errors():
            self._manager.check_for_errors()

    def wait(self) -> None:
        with self._naming_errors():
            self._manager.wait_until_finished()
            self._manager.check_for_errors()

    def close(self) -> None:
        try:
            self.wait()
            self._manager.close()
        finally:
            logging.getLogger("absl").removeFilter(_is_news)

    @contextlib.contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Orbax and TensorStore raise many kinds
            raise ZooError(
                f"saving a checkpoint in {self._folder} failed ({_brief(error)}); "
                "earlier ones are whole, so mend the cause and run again"
            ) from error


def saved_steps(folder: Path) -> list[int]:
    """Oldest first."""
    return sorted(int(name) for name in storage.names_in(folder) if _is_finished(folder / name))


def restore_newest(
    folder: Path,
    steps: Sequence[int],
    items: Sequence[str],
    place: Place = on_host,
    *,
    set_aside: bool = False,
) -> tuple[dict[str, Arrays], dict[str, Any]]:
    """The items and progress of the newest of `steps` that is whole.

    With `set_aside`, newer and damaged steps are renamed, so that they can be saved again.
    """
    damaged: list[Path] = []
    for step in reversed(steps):
        if (restored := _restore(folder / str(step), items, place)) is None:
            damaged.append(folder / str(step))
            continue
        for path in damaged if set_aside and hosts.is_leader() else []:
            names = (path.with_name(f"damaged-{path.name}-{n}") for n in itertools.count())
            storage.move_folder(path, next(name for name in names if not name.exists()))
        return restored
    raise UserError(
        f"{folder} holds no whole checkpoint among steps {steps}; "
        "restore one from a backup, or delete that folder to train from the start"
    )


def restore_weights(
    folder: Path, place: Place, step: int | None = None, average: int = 1
) -> Arrays:
    """Of the newest step, or of `step`; or the mean of the `average` steps up to that."""
    steps = saved_steps(folder)
    require(steps, f"{folder.parent} has no checkpoint yet; train it first")
    require(step in (None, *steps), f"{folder.parent} has no step {step}; choose from {steps}")

    def weights_at(step: int) -> Arrays:
        if restored := _restore(folder / str(step), ["params"], place):
            return restored[0]["params"]
        raise UserError(
            f"step {step} of {folder.parent} is damaged; the command that trained it goes on from "
            f"the step before, or choose another of {steps} with --step"
        )

    step = steps[-1] if step is None else step
    weights, earlier = weights_at(step), [other for other in steps if other < step]
    require(
        0 < average <= len(earlier) + 1,
        f"average must be from 1 to the number of checkpoints up to that step ({len(earlier) + 1})",
    )
    for count, other in enumerate(earlier[::-1][: average - 1], 2):
        more = regroup(weights_at(other), weights, place)
        weights = {name: mean + (more[name] - mean) / count for name, mean in weights.items()}
    return weights


def read_notes(step: Path) -> Any:
    return storage.read_json(step / "notes" / "metadata")


def _is_finished(path: Path) -> bool:
    """Orbax renames a local step when it is whole, and marks one in a bucket."""
    is_local = not storage.is_remote(path)
    return path.name.isdecimal() and (is_local or (path / "commit_success.txt").exists())


def _restore(
    path: Path, items: Sequence[str], place: Place
) -> tuple[dict[str, Arrays], dict[str, Any]] | None:
    """None if any host finds it damaged."""
    notes, restored, fault = read_notes(path), {}, None
    try:
        if notes is None or notes["progress"].get("step", int(path.name)) != int(path.name):
            raise ValueError("its notes are missing, or are another step's")
        restored = {item: _read(path / item, notes, place) for item in items}
    except MemoryError:
        raise
    except Exception as error:  # damage shows as many kinds of error
        causes = "".join(traceback.format_exception(error))
        if "RESOURCE_EXHAUSTED" in causes:
            raise
        if passing := _NOT_DAMAGE.search(causes):
            raise ZooError(f"{path} cannot be read now ({passing[0]}); run again") from error
        fault = _brief(error)
    if not hosts.any_host(fault is not None):
        unequal = [x for x in items if checksums(restored[x]) != notes["checksums"][x]]
        fault = f"a checksum of its {unequal[0]} differs" if unequal else None
        if not hosts.any_host(fault is not None):
            return restored, notes["progress"]
    log.warning("The checkpoint %s is damaged (%s)", path, fault or "on another host")
    return None


def _read(path: Path, notes: dict[str, Any], place: Place) -> Arrays:
    """A carry is split by row, later."""
    arguments, shapes = {}, notes["shapes"][path.name]
    for name in notes["checksums"][path.name]:
        sharding = None if name.startswith("carry") else place(name, tuple(shapes[name]))
        arguments[name] = (
            ocp.ArrayRestoreArgs(sharding=sharding) if sharding else ocp.RestoreArgs(np.ndarray)
        )
    handler = ocp.PyTreeCheckpointHandler(use_ocdbt=False)
    found = handler.restore(epath.Path(path), args=ocp.args.PyTreeRestore(restore_args=arguments))
    return {name: found[name] for name in sorted(arguments)}


def _is_news(record: logging.LogRecord) -> bool:
    """Orbax warns at every save that it found no OCDBT files, though told to write none."""
    return "Skipping merge of OCDBT" not in record.getMessage()


def _brief(error: Exception) -> str:
    return " ".join(str(error).split())[:160] or type(error).__name__
