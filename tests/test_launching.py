import re
import shlex
import subprocess
import sys

import pytest

import lm_zoo
from lm_zoo.hosts import Cluster, find_cluster, own_gpus
from tests.helpers import ROOT

AWKWARD = 'it\'s $(a) "b" *'


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({"SLURM_NTASKS": 16, "SLURM_PROCID": 0}, Cluster()),
        (
            {
                "SLURM_STEP_NUM_TASKS": 16,
                "SLURM_PROCID": 11,
                "SLURM_STEP_NUM_NODES": 2,
                "SLURM_LOCALID": 3,
            },
            Cluster(16, 11, None, "slurm", 8, 3),
        ),
    ],
)
def test_only_srun_makes_a_slurm_job_several_processes(monkeypatch, environment, expected):
    for name, value in environment.items():
        monkeypatch.setenv(name, str(value))
    assert find_cluster() == expected


def test_every_gpu_is_used_however_the_tasks_are_laid_out():
    assert own_gpus(Cluster(local_count=1), 8) == list(range(8))
    assert own_gpus(Cluster(local_count=8, local_index=5), 8) == [5]
    assert own_gpus(Cluster(local_count=8, local_index=5), 1) == [0]  # --gpus-per-task=1
    assert own_gpus(Cluster(local_count=2, local_index=1), 8) == [4, 5, 6, 7]
    with pytest.raises(lm_zoo.UserError, match="cannot share 8 GPUs"):
        own_gpus(Cluster(local_count=3), 8)


def dry_run(launcher, *flags, cwd, status=0):
    command = [sys.executable, "-m", f"scripts.launch.{launcher}", "--dry_run", *flags]
    done = subprocess.run(
        command, cwd=cwd, env={"PYTHONPATH": str(ROOT)}, capture_output=True, text=True
    )
    assert done.returncode == status, done.stderr
    assert not list(cwd.iterdir())
    return (done.stderr if status else done.stdout).splitlines()


def test_slurm_gets_the_configs_pod_the_users_flags_and_quoted_text(tmp_path):
    train = ("--", "--config=gpt3/1.3b", "--workdir=a b", f"--config.data.train={AWKWARD}")
    lines = dry_run("slurm", "-p", "gpu", "--time=4:00:00", "--mem=0", *train, cwd=tmp_path)
    first, second = (shlex.split(line) for line in lines if line.startswith("sbatch"))
    assert {"--partition=gpu", "--time=4:00:00", "--array=0-0"} <= set(first)
    assert not any("gpus" in flag for flag in first)
    wanted = {"--nodes=8", "--gpus-per-node=8", "--ntasks-per-node=1", "--mem=0", "-p", "--requeue"}
    assert wanted | {"--dependency=afterok:JOB"} <= set(second)
    (srun,) = (shlex.split(line) for line in lines if line.startswith("srun"))
    assert {f"--config.data.train={AWKWARD}", "--workdir=a b"} <= set(srun)
    assert any(line.endswith("environment cuda") for line in lines)

    (refusal,) = dry_run(
        "slurm",
        "-N2",
        "--gres=gpu:a100:3",
        *train,
        "--config.parallel.fsdp=4",
        cwd=tmp_path,
        status=2,
    )
    assert "number of chips (6)" in refusal


@pytest.mark.parametrize(
    ("given", "added"),
    [
        ("--chips=h100:16 --gpus-per-task=4", "--nodes=2 --ntasks-per-node=2 --cpus-per-gpu=4"),
        ("--chips=a100:8 -N2 -c8", "--nodes=2 --gpus-per-node=4 --ntasks-per-node=1"),
        ("--chips=h100:16 --gres=gpu:4,lscratch:100", "--nodes=4 --ntasks-per-node=1"),
        ("--gres=tmpspace:10G --ntasks-per-gpu=1", "--nodes=1 --gpus-per-node=8 --cpus-per-gpu=4"),
        ("--gres=gpu:h100", "--ntasks-per-node=1 --cpus-per-gpu=4"),
        ("--ntasks-per-node=8", "--nodes=1 --gpus-per-node=8 --cpus-per-gpu=4"),
    ],
)
def test_slurm_is_asked_only_for_what_the_user_left_open(tmp_path, given, added):
    *_, line = dry_run(
        "slurm", *given.split(), "--", "--config=gpt2/small", "--workdir=a", cwd=tmp_path
    )
    assert f"--kill-on-invalid-dep=yes {added} " in line


def test_gcloud_gets_the_slice_and_quoted_text(tmp_path):
    where = ("--name=zoo", "--zone=z", "--chips=v4-32", "--spot", "--", "--config=bert/base")
    lines = dry_run(
        "tpu", *where, "--workdir=gs://b/run", f"--config.data.valid={AWKWARD}", cwd=tmp_path
    )
    commands = [shlex.split(line)[4:] for line in lines]
    create = [
        "zoo",
        "--accelerator-type=v4-32",
        "--version=tpu-ubuntu2204-base",
        "--spot",
        "--zone=z",
    ]
    assert ["create", *create] in commands
    (start,) = (shlex.split(c[3]) for c in commands if c[0] == "ssh" and " start " in c[3])
    assert {f"--config.data.valid={AWKWARD}", "--config.data.cache=gs://b/lm-zoo-cache"} <= set(
        start
    )
    assert "must be gs://" in dry_run("tpu", *where, "--workdir=run", cwd=tmp_path, status=2)[0]


def test_a_sweep_gets_an_array_for_each_of_its_pods(tmp_path):
    sweep = ("--sweep", "--at_once=2", "--", "--config=scaling/gpt3", "--workdir=ladder")
    jobs = [line for line in dry_run("slurm", *sweep, cwd=tmp_path) if line.startswith("sbatch")]
    asked = [re.search(r"--nodes=(\d+).*--array=(\S+)%2", job).groups() for job in jobs[1:]]
    assert asked[:4] == [("1", "0"), ("4", "1"), ("8", "2,3"), ("16", "4")]
    assert asked[-1] == ("192", "7")


def test_gpus_that_slurm_has_dealt_out_are_not_shared_again(monkeypatch):
    second = Cluster(4, 1, local_count=2, local_index=1)
    assert own_gpus(second, 4) == [2, 3]
    monkeypatch.setenv("SLURM_GPUS_PER_TASK", "h100:4")
    assert own_gpus(second, 4) == [0, 1, 2, 3]
