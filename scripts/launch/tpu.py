"""Runs a training run on a TPU VM pod to its end, making the slice again whenever it is preempted.

  scripts/launch_tpu --name=zoo --zone=us-central2-b --chips=v4-32 --spot -- \\
    --config=gpt2/medium --workdir=gs://my-bucket/runs/gpt2

Flags that are not listed here go to `gcloud compute tpus tpu-vm create`; those after -- go to
`train`. If this stops, the run goes on, and the same command follows it again.
"""

import argparse
import dataclasses
import itertools
import logging
import shlex
import shutil
import tempfile
import time
from pathlib import Path

from lm_zoo.data.sources import digest
from lm_zoo.errors import ZooError, require
from lm_zoo.scaling.chips import parse_pod
from lm_zoo.scaling.plan import check_layout
from lm_zoo.storage import as_path, is_remote, write_json
from lm_zoo.training.preparation import prepare, settle
from scripts.launch.job import Job, launch

log = logging.getLogger("lm_zoo.launch")

RUNTIMES = {  # by JAX's name for the chip: gcloud's name for it, and the image that suits it
    "TPU v4": ("v4", "tpu-ubuntu2204-base"),
    "TPU v5 lite": ("v5litepod", "v2-alpha-tpuv5-lite"),
    "TPU v5": ("v5p", "v2-alpha-tpuv5"),
    "TPU v6 lite": ("v6e", "v2-alpha-tpuv6e"),
}
TRIES_TO_CONNECT = 60
LONG_WORK_SECONDS = 3600  # a failure after so long is not one of a row


@dataclasses.dataclass
class Slice:
    job: Job
    name: str
    where: list[str]  # the zone and the project
    creation: list[str]
    pause: float
    note: Path  # exists while the slice is one that a launch of this run made
    has_run: bool = False

    def state(self) -> str:
        """READY, PREEMPTED and so on; or else ABSENT, or UNANSWERED if gcloud fails."""
        chosen = (f"--filter=name~/{self.name}$", "--format=value(state)")
        found = self.gcloud("list", *chosen, check=False, capture=True)
        return "UNANSWERED" if found is None else found or "ABSENT"

    def make_ready(self) -> None:
        """A first attempt that fails is a mistake; after a preemption it waits for capacity."""
        while (state := self.state()) != "READY":
            lost = state in ("PREEMPTED", "TERMINATED", "UNKNOWN")  # as after a failed repair
            if lost:
                log.info("The slice is %s; making it again", state.lower())
                self.has_run = True
                self.gcloud("delete", self.name, "--quiet", check=False)
            if lost or state == "ABSENT":
                if not (self.has_run or self.job.dry_run):
                    write_json(self.note, self.name)
                made = self.gcloud("create", self.name, *self.creation, check=not self.has_run)
                if made is not None:
                    break
            is_hopeless = state in ("STOPPED", "HIDDEN") or (
                state == "UNANSWERED" and not self.has_run
            )
            require(not is_hopeless, f"the slice's state is {state}; mend that first")
            time.sleep(self.pause)
        self.has_run = True

    def statuses(self, command: str) -> list[str]:
        """Each worker's. A failed connection is not a dead run, so only a lost slice gives none."""
        for tries in itertools.count(1):
            answer = self.on_workers(command, capture=True)
            if answer is not None or self.state() not in ("READY", "UNANSWERED"):
                break
            if tries == TRIES_TO_CONNECT:
                raise ZooError(f"{self.name} cannot be reached, and is still there; launch again")
            time.sleep(self.pause)
        return (answer or "").split()

    def on_workers(self, command: str, *, capture: bool = False) -> str | None:
        # Without the last flag, a machine that vanishes would leave its connection hanging.
        own = ("--worker=all", f"--command={command}", "--ssh-flag=-oServerAliveInterval=30")
        return self.gcloud("ssh", self.name, *own, check=False, capture=capture)

    def gcloud(
        self, verb: str, *arguments: str, check: bool = True, capture: bool = False
    ) -> str | None:
        command = ("gcloud", "compute", "tpus", "tpu-vm", verb, *arguments, *self.where)
        return self.job.call(*command, check=check, capture=capture)


def run(job: Job, options: argparse.Namespace, passed_on: list[str]) -> int:
    require(is_remote(job.workdir), "a TPU pod has no shared disk, so --workdir must be gs://")
    bucket = "/".join(job.workdir.split("/")[:3])
    job.overrides["data.cache"] = job.config().data.cache or f"{bucket}/lm-zoo-cache"
    job.overrides["data.prepared"] = f"{job.workdir.rstrip('/')}.launch/prepared.json"
    config = settle(job.config())
    require(is_remote(job.overrides["data.cache"]), "on a TPU pod, data.cache must be gs:// too")
    require(
        not config.init or config.init.startswith(("hf:", "gs://")),
        "on a TPU pod, init must be hf:NAME or a workdir in gs://",
    )
    pod = parse_pod(options.chips or config.parallel.chips or "h100")
    require(pod.chip.is_tpu, "name a TPU slice, such as --chips=v4-32")
    check_layout(config, pod.size, pod)
    if not job.dry_run:
        prepare(config, mend=False)  # before any chip is held

    family, runtime = RUNTIMES[pod.chip.device_kind]
    creation = [f"--accelerator-type={family}-{pod.size * pod.chip.cores}", f"--version={runtime}"]
    where = [f"--zone={options.zone}", *[f"--project={options.project}"] * bool(options.project)]
    note = as_path(job.overrides["data.prepared"]).with_name(f"made-{options.zone}-{options.name}")
    tpu = Slice(job, options.name, where, creation + passed_on, options.poll_seconds, note)
    with tempfile.TemporaryDirectory() as scratch:
        job.snapshot(Path(scratch, "code"))
        archive = shutil.make_archive(f"{scratch}/lm-zoo", "gztar", scratch, "code")
        try:
            status = _see_through(job, tpu, archive, config.init or "", options.max_restarts)
        except KeyboardInterrupt:
            log.warning("%s and its run go on; the same command follows them again", tpu.name)
            return 130
    if not options.keep and (job.dry_run or note.exists()):
        tpu.gcloud("delete", tpu.name, "--quiet")
        if not job.dry_run:
            note.unlink()
    else:
        log.warning("%s is still there, and is charged for until you delete it", tpu.name)
    return status


def _see_through(job: Job, tpu: Slice, archive: str, init: str, max_restarts: int) -> int:
    home = f"lm-zoo-{digest(job.workdir.rstrip('/'))[:12]}"
    worker = f"{home}/code/scripts/launch/tpu_worker"
    ask = f"if [ -x {worker} ]; then {worker} status; else echo none; fi"
    unpack = f"rm -rf {home}/new && mkdir -p {home}/new && tar -xzf lm-zoo.tar.gz -C {home}/new"
    train = shlex.join(["train", *job.flags("."), f"--workdir={job.workdir}"])
    failures = 0
    while failures <= max_restarts:
        tpu.make_ready()
        started_at, is_running = time.monotonic(), set(tpu.statuses(ask)) == {"running"}
        if not is_running:
            install = (
                f"{unpack} && {home}/new/code/scripts/launch/tpu_worker install {shlex.quote(init)}"
            )
            copied = tpu.gcloud("scp", archive, f"{tpu.name}:", "--worker=all", check=False)
            is_running = (
                copied is not None
                and tpu.on_workers(install) is not None
                and tpu.on_workers(f"{worker} start {train}") is not None
            )
        statuses = []
        while is_running:
            tpu.on_workers(f"{worker} follow")  # until the run ends, or the connection does
            statuses = tpu.statuses(ask)
            is_running = set(statuses) == {"running"}
            time.sleep(tpu.pause * is_running)
        final = [int(status) for status in statuses if status in ("2", "3")]
        if job.dry_run or final or ("0" in statuses and set(statuses) <= {"0", "running"}):
            return max(final, default=0)
        long_work = time.monotonic() - started_at > LONG_WORK_SECONDS
        preempted = "75" in statuses or tpu.state() != "READY"
        failures = 0 if preempted or long_work else failures + 1
    log.error("The run failed %d times in a row; the log above says why", failures)
    return ZooError.exit_status


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        "scripts/launch_tpu",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--name", required=True, help="of the slice, which is made if missing")
    parser.add_argument("--zone", required=True)
    parser.add_argument("--project")
    parser.add_argument("--chips", help="such as v4-32; by default, the config's own pod")
    parser.add_argument("--keep", action="store_true", help="do not delete a slice that this made")
    parser.add_argument("--poll_seconds", type=float, default=30.0)
    launch(parser, run)
