"""The processes of one job: how they find each other, and the little that they must agree on."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from lm_zoo import hardware
from lm_zoo.errors import ZooError, require

if TYPE_CHECKING:
    import numpy as np

SILENCE_SECONDS = 60  # a host that is silent for so long ends the job


@dataclasses.dataclass(frozen=True)
class Cluster:
    count: int = 1
    index: int = 0
    coordinator: str | None = None  # HOST:PORT of process 0, where JAX cannot work it out
    method: str = "deactivate"  # JAX's name for the environment in which it can
    local_count: int = 1  # processes on this machine
    local_index: int = 0


def find_cluster(
    coordinator: str | None = None, count: int | None = None, index: int | None = None
) -> Cluster:
    """From the flags, or else from Slurm's or Open MPI's environment."""
    environment = os.environ

    def numbers(*names: str) -> list[int]:
        return [int(environment[name]) for name in names]

    if count is not None or index is not None:
        require(
            count and index is not None and 0 <= index < count,
            "give --num_processes, and a --process_id from 0 to one less than that",
        )
        return Cluster(count or 1, index or 0, coordinator)
    if "OMPI_COMM_WORLD_SIZE" in environment:
        names = (f"OMPI_COMM_WORLD_{name}" for name in ("SIZE", "RANK", "LOCAL_SIZE", "LOCAL_RANK"))
        count, index, local_count, local_index = numbers(*names)
        method = "ompi" if "OMPI_MCA_orte_hnp_uri" in environment else "deactivate"  # up to 4
        return Cluster(count, index, coordinator, method, local_count, local_index)
    if "SLURM_STEP_NUM_TASKS" in environment:  # a batch script without srun is one process
        names = (
            f"SLURM_{name}" for name in ("STEP_NUM_TASKS", "PROCID", "STEP_NUM_NODES", "LOCALID")
        )
        count, index, nodes, local_index = numbers(*names)
        return Cluster(count, index, coordinator, "slurm", -(-count // nodes), local_index)
    require(not coordinator, "--coordinator needs --num_processes and --process_id")
    return Cluster()


def own_gpus(cluster: Cluster, visible: int) -> list[int]:
    """The processes of a machine share its GPUs, unless the scheduler has dealt them out."""
    share, left_over = divmod(visible, cluster.local_count)
    is_dealt = os.environ.get("SLURM_GPUS_PER_TASK", "").rpartition(":")[2] == str(visible)
    if is_dealt or not share:
        return list(range(visible))
    require(
        not left_over,
        f"{cluster.local_count} processes cannot share {visible} GPUs; run 1 or {visible}",
    )
    return list(range(cluster.local_index * share, (cluster.local_index + 1) * share))


def join(cluster: Cluster | None = None) -> None:
    """Starts JAX's distributed runtime, if this process is one of several. Call it first."""
    cluster, on_tpu = cluster or find_cluster(), hardware.accelerator() == "tpu"
    if cluster.count == 1 and not on_tpu:
        return
    import jax

    patience: Any = {"heartbeat_timeout_seconds": SILENCE_SECONDS}
    patience["shutdown_timeout_seconds"] = SILENCE_SECONDS
    if cluster.count == 1:  # a TPU VM asks its own metadata; outside Cloud TPU it stands alone
        with contextlib.suppress(ValueError):
            jax.distributed.initialize(**patience)
        return
    require(
        cluster.coordinator or cluster.method != "deactivate",
        "give every process --coordinator=HOST:PORT, a free port on the machine of process 0",
    )
    is_loopback = (cluster.coordinator or "").startswith(("localhost:", "127."))
    jax.distributed.initialize(
        cluster.coordinator,
        cluster.count,
        cluster.index,
        local_device_ids=own_gpus(cluster, hardware.visible_gpus()) or [0],
        cluster_detection_method=cluster.method,
        coordinator_bind_address=cluster.coordinator if is_loopback else None,
        **patience,
    )
    any_host(False)  # the first collective has little patience, so have it while all are here


def count() -> int:
    import jax

    return jax.process_count()


def index() -> int:
    import jax

    return jax.process_index()


def is_leader() -> bool:
    """The one host that writes logs and the workdir's own files."""
    return index() == 0


def gather(values: Any) -> "np.ndarray":
    """Every host's 32-bit values, along a new first axis. All must call it."""
    import numpy as np

    if count() == 1:
        return np.asarray(values)[None]
    from jax.experimental import multihost_utils

    return multihost_utils.process_allgather(np.asarray(values))


def any_host(flag: bool) -> bool:
    return bool(gather(flag).any())


@contextlib.contextmanager
def together() -> Iterator[None]:
    """Every host leaves the block at once, and with an error if any had one."""
    try:
        yield
    except ZooError as error:
        gather(error.exit_status)
        raise
    statuses = gather(0)
    if statuses.any():
        echo = ZooError(f"host {statuses.argmax()} stopped the job; its own message says why")
        echo.exit_status = int(statuses.max())
        raise echo
