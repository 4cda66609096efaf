"""Submits a training run to Slurm, after a job without GPUs that prepares its text.

  scripts/launch_slurm --chips=h100:64 --time=24:00:00 -- --config=gpt3/1.3b --workdir=runs/gpt3

Flags that are not listed here go to sbatch; those after -- go to `train`. With --sweep, each part
of the config's sweep is one task of an array.
"""

import argparse
import collections
import math
import os
import shlex
import sys
import time
from pathlib import Path

from lm_zoo.config import Config
from lm_zoo.errors import require
from lm_zoo.scaling.chips import parse_pod
from lm_zoo.scaling.plan import check_layout
from lm_zoo.storage import LOCK, as_path, is_remote
from lm_zoo.sweeps.runs import list_parts
from lm_zoo.sweeps.sweep import state_cost
from lm_zoo.training.preparation import fetch, settle
from scripts.launch.job import ROOT, Job, launch

GPUS_PER_NODE, CPUS_PER_GPU = 8, 4
BYTES_PER_PREPARING_TASK, MOST_PREPARING_TASKS = 4e9, 64
WARNING_SECONDS = 180  # before the time limit, to finish a step and save
_FOR_BOTH_JOBS = ("account", "partition", "qos", "reservation", "time", "comment")
_SHORT = {"account": "-A", "partition": "-p", "qos": "-q", "time": "-t", "nodes": "-N"}
_SHORT |= {"array": "-a", "ntasks": "-n", "cpus-per-task": "-c", "gpus": "-G"}
_WATCHED = (*_SHORT, "gpus-per-node", "gpus-per-task", "gres", "ntasks-per-node", "cpus-per-gpu")
_WATCHED += ("ntasks-per-gpu",)
_CACHES = ("LM_ZOO_CACHE", "HF_HOME", "HF_HUB_CACHE", "TFDS_DATA_DIR")

TRAINING = """\
# A launch from inside an allocation inherits these, which srun takes for a second request.
if [ -n "$SLURM_CPUS_PER_GPU" ]; then unset SLURM_CPUS_PER_TASK SLURM_TRES_PER_TASK; fi
if [ -n "$SLURM_CPUS_PER_TASK" ]; then export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK; fi
# An array's last task has the id of the whole array.
job=${{SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}}${{SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}}
failures={failures}$SLURM_ARRAY_TASK_ID
# Slurm signals this shell only when it cancels the job or requeues it itself.
trap 'ended_by_slurm=yes' TERM
count_failure() {{ echo $(($(cat "$failures" 2>/dev/null || echo 0) + 1)) >"$failures"; }}
requeue_unless_failing() {{
  [ "$(cat "$failures")" -gt {max_restarts} ] || scontrol requeue "$job"
}}
# A run that has not stopped by the time limit itself would otherwise end for good.
limit=$(SLURM_TIME_FORMAT=standard squeue --noheader --jobs="$job" --format=%e)
if end=$(date +%s --date="${{limit:-none}}" 2>/dev/null); then
  (sleep $((end - $(date +%s) - 20)) && count_failure && requeue_unless_failing) &
  trap "kill $! 2>/dev/null" EXIT
fi
srun --wait=120 {command}
status=$?
if [ -n "$ended_by_slurm" ]; then exit $status; fi
case $status in 0 | 2 | 3) exit $status ;; esac

# 75 is a run that saved and stopped. Anything else is a failure, unless it follows long work.
count_failure
if [ $status = 75 ] || [ $SECONDS -gt 3600 ]; then echo 0 >"$failures"; fi
echo "The run ended with status $status; requeueing it, unless it keeps failing" >&2
requeue_unless_failing
exit $status
"""


def run(job: Job, options: argparse.Namespace, passed_on: list[str]) -> int:
    given = _read_sbatch_flags(passed_on)
    arrays = _arrays(job, options, given)
    resources = [flag for flags in arrays for flag in flags]
    name = as_path(job.workdir).name
    home = Path("runs", name).absolute() if is_remote(job.workdir) else as_path(job.workdir)
    folder = home.with_name(f"{name}.launch") / time.strftime("%Y%m%d-%H%M%S")
    job.overrides["data.prepared"], snapshot = str(folder / "prepared.json"), folder / "code"

    if any("gpu" in flag or flag.startswith("-G") for flag in resources + passed_on):
        job.call(str(ROOT / "scripts" / "environment"), "cuda")  # a login node may have no GPU
    size = 0
    if not job.dry_run:
        size = fetch(job.config())
        require(not folder.exists(), f"{folder} is another launch's; try again")
        folder.mkdir(parents=True)
        (folder.parent / LOCK).touch()
        job.snapshot(snapshot)

    program, flags = [sys.executable, "-P", "-m", "lm_zoo"], job.flags(snapshot)
    command = [*program, "sweep" if options.sweep else "train", *flags, f"--workdir={job.workdir}"]
    training = TRAINING.format(
        command=shlex.join(command) + ' --part="$SLURM_ARRAY_TASK_ID"' * options.sweep,
        failures=shlex.quote(str(folder / "failures")),
        max_restarts=options.max_restarts,
    )
    scripts = {
        "prepare": f"exec {shlex.join([*program, 'prepare', '--nomend', *flags])}\n",
        "train": training,
    }
    for stage, body in scripts.items():
        text = _prologue(snapshot) + body
        if job.dry_run:
            print(f"# {folder / stage}.sh\n{text}")
        else:
            (folder / f"{stage}.sh").write_text(text)

    def submit(stage: str, log: str, *own: str) -> str:
        output = f"--output={str(folder).replace('%', '%%')}/{log}"
        common = ("--parsable", f"--job-name={name}-{stage}", output, "--open-mode=append")
        found = job.call("sbatch", *common, "--requeue", *own, f"{folder}/{stage}.sh", capture=True)
        return (found or "JOB").partition(";")[0]

    tasks = options.prepare_tasks or math.ceil(size / BYTES_PER_PREPARING_TASK)
    last = max(1, options.prepare_tasks or min(tasks, MOST_PREPARING_TASKS)) - 1
    shared = [f"--{x}={given[x]}" for x in (*_FOR_BOTH_JOBS, "dependency") if x in given]
    cpus = ["--cpus-per-task=8"] * (size > 1e9)
    first = submit(
        "prepare", "prepare-%a.log", f"--array=0-{last}", *cpus, *shared, *options.prepare_flag
    )
    after = f"--dependency=afterok:{first}"  # it comes last, and so replaces the user's own
    own = (f"--signal=TERM@{WARNING_SECONDS}", "--kill-on-invalid-dep=yes")
    log = "part-%a.log" if options.sweep else "train.log"
    ids = [submit("train", log, *own, *x, *passed_on, after) for x in arrays]
    if not job.dry_run:
        print(f"Job {first} prepares the text, and then job {', '.join(ids)} trains. To follow it:")
        print(f"  tail -F {shlex.quote(str(folder / log.replace('%a', '0')))}")
    return 0


def _prologue(snapshot: Path) -> str:
    """All that a job needs of the environment, so that it also works under --export=NONE."""
    values = {"PYTHONPATH": str(snapshot), "HF_HUB_OFFLINE": "1", "SLURM_EXPORT_ENV": "ALL"}
    values |= {name: os.environ[name] for name in _CACHES if name in os.environ}
    exports = (f"export {name}={shlex.quote(value)}\n" for name, value in values.items())
    return "#!/usr/bin/env bash\n" + "".join(exports)


def _read_sbatch_flags(passed_on: list[str]) -> dict[str, str]:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in dict.fromkeys((*_FOR_BOTH_JOBS, *_WATCHED, "dependency", "array")):
        parser.add_argument(f"--{flag}", *filter(None, [_SHORT.get(flag)]), dest=flag)
    return {flag: x for flag, x in vars(parser.parse_known_args(passed_on)[0]).items() if x}


def _arrays(job: Job, options: argparse.Namespace, given: dict[str, str]) -> list[list[str]]:
    """The flags of each training job: one for a run, and an array for each of a sweep's pods."""
    if not options.sweep:
        require(not options.at_once, "--at_once applies only with --sweep")
        return [_resources(settle(job.config()), options.chips, given)]
    require(not given.get("array"), "--sweep sets --array itself; limit it with --at_once")
    parts, tasks = list_parts(job.config()), collections.defaultdict(list)
    require(
        len({repr((run.config.data, run.config.tokenizer)) for run, *_ in parts}) == 1,
        "the launcher prepares one text, and this sweep varies it; run `sweep --part` in an "
        "array of your own",
    )
    for number, part in enumerate(parts):
        tasks[tuple(_resources(part[0].config, options.chips, given))].append(str(number))
    state_cost(parts)
    limit = f"%{options.at_once}" if options.at_once else ""
    return [[*flags, f"--array={','.join(numbers)}{limit}"] for flags, numbers in tasks.items()]


def _resources(config: Config, chips: str | None, given: dict[str, str]) -> list[str]:
    """Checks the layout, and asks for what the user's own flags leave open."""
    flags = []
    gres = [x for x in given.get("gres", "").split(",") if x.partition(":")[0] == "gpu"]
    per_node = _count(given.get("gpus-per-node") or ",".join(gres))
    per_task, total = _count(given.get("gpus-per-task")), _count(given.get("gpus"))
    nodes = int(given["nodes"]) if given.get("nodes", "").isdecimal() else 0
    require(
        chips or per_node or per_task or total or not (nodes and config.parallel.chips),
        "with --nodes, also give --gpus-per-node, or name the GPUs with --chips",
    )
    chips = chips or (None if per_node or per_task or total else config.parallel.chips)
    if chips:
        pod = parse_pod(chips)
        require(not pod.chip.is_tpu, f"{chips} is a TPU slice; name GPUs with --chips=h100:64")
        asked = per_node or per_task or total
        per_node = per_node or (pod.size // nodes if nodes else min(pod.size, GPUS_PER_NODE))
        nodes = nodes or pod.size // per_node
        require(
            nodes * per_node == (total or pod.size) == pod.size,
            f"{chips} is not {nodes} nodes of {per_node} GPUs; give --nodes and --gpus-per-node",
        )
        check_layout(config, pod.size, pod)
        flags += [f"--nodes={nodes}", *[f"--gpus-per-node={per_node}"] * (not asked)]
    elif total or (per_node and (nodes or "nodes" not in given)):
        check_layout(config, total or per_node * (nodes or 1))
    if not given.keys() & {"ntasks", "ntasks-per-node", "ntasks-per-gpu"}:
        flags.append(f"--ntasks-per-node={per_node // per_task if per_node and per_task else 1}")
    if (per_node or per_task or total) and not given.keys() & {"cpus-per-task", "cpus-per-gpu"}:
        flags.append(f"--cpus-per-gpu={CPUS_PER_GPU}")
    return flags


def _count(gpus: str | None) -> int:
    """Of 4, h100:4 or gpu:h100:4, or a list of such. A type alone is one."""
    ends = (entry.rpartition(":")[2] for entry in (gpus or "").split(",") if entry)
    return sum(int(end) if end.isdecimal() else 1 for end in ends)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        "scripts/launch_slurm",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--chips", help="such as h100:64; by default, the config's own pod")
    parser.add_argument("--sweep", action="store_true", help="run the config's sweep, as an array")
    parser.add_argument("--at_once", type=int, help="the most tasks of an array to run together")
    parser.add_argument("--prepare_tasks", type=int, help="by default, one for every 4 GB of text")
    about = "an sbatch flag for the preparing job, such as --prepare_flag=--partition=cpu"
    parser.add_argument("--prepare_flag", action="append", default=[], help=about)
    launch(parser, run)
