import re

import pytest

import lm_zoo
from lm_zoo.configs import shipped_names
from lm_zoo.scaling.chips import parse_pod
from lm_zoo.scaling.plan import plan
from tests.helpers import run

LARGE = [name for name in shipped_names() if not name.endswith(("tiny", "quickstart", "laptop"))]
ONE_CHIP = ("align/", "finetune/", "history/", "transformer/multi30k")
LARGE = [name for name in LARGE if not name.startswith(ONE_CHIP)]
LARGE = [name for name in LARGE if lm_zoo.load_config(name).model.is_transformer]


@pytest.mark.parametrize("name", LARGE)
def test_a_large_config_fits_its_own_pod(name):
    pod, found = parse_pod(lm_zoo.load_config(name).parallel.chips), plan(name)
    assert found["data"] * found["fsdp"] * found["tensor"] == found["chips"] == pod.size
    assert 16 * found["parameters"] / pod.size < found["bytes_per_chip"] <= pod.usable_bytes


@pytest.mark.parametrize(
    ("name", "chips", "gigabytes"),
    [
        ("H100:64", 64, 80),
        ("b200", 1, 180),
        ("a100-40gb:8", 8, 40),
        ("v4-32", 16, 32),
        ("tpu-v4:32", 32, 32),
        ("v5p-128", 64, 95),
        ("v5litepod-16", 16, 16),
        ("v6e-256", 256, 32),
    ],
)
def test_pods_by_name(name, chips, gigabytes):
    assert (parse_pod(name).size, parse_pod(name).chip.gigabytes) == (chips, gigabytes)


def test_chip_hours_by_hand():
    found = plan("gpt2/small", "a100:4", mfu=0.5)
    flops = 100_000 * 512 * 1024 * found["flops_per_token"]
    assert (found["chip_hours"], found["hours"]) == pytest.approx(
        [flops / 156e12 / 3600 / n for n in (1, 4)]
    )


@pytest.mark.parametrize(
    ("name", "chips", "changes", "fault"),
    [
        ("llama/7b", "h100:64", {"parallel.fsdp": 1}, "GB on each chip"),
        ("llama/65b", "a100-40gb:64", {}, "GB on each chip"),
        ("gpt2/xl", "h100:8", {"parallel.tensor": 2}, r"must divide model.heads \(25\)"),
        ("gpt2/small", "h100:8", {"parallel.fsdp": 3}, r"must divide the number of chips \(8\)"),
        ("gpt2/small", "h100:1024", {}, r"batch_size \(512\)"),
        ("gpt2/small", "v5e-8", {}, "GB on each chip"),
    ],
)
def test_a_layout_that_cannot_work_is_refused_with_one_that_does(name, chips, changes, fault):
    with pytest.raises(lm_zoo.UserError, match=fault) as refusal:
        plan(config := lm_zoo.load_config(name, changes), chips)
    advice = dict(re.findall(r"--config\.(\S+)=(\S+)", str(refusal.value)))
    mended = plan(lm_zoo.load_config(config, advice, from_text=True), chips)
    assert mended["bytes_per_chip"] <= parse_pod(chips).usable_bytes


def test_refusals_are_one_line_and_status_2(tmp_path):
    assert (
        "no other layout fits" in run("plan", "--config=gpt3/175b", "--chips=h100:8", status=2)[1]
    )
    assert "unknown" in run("plan", "--config=gpt3/175b", "--chips=h900", status=2)[1]
    train = (
        "train",
        "--config=gpt2/tiny",
        f"--workdir={tmp_path}/run",
        "--config.parallel.tensor=3",
    )
    _, message = run(*train, devices=4, status=2)
    assert message.count("\n") == 1
    assert "--config.parallel.tensor=1" in message
    assert not list(tmp_path.iterdir())


def test_a_changed_config_is_still_counted_when_its_pod_no_longer_suits(caplog):
    assert plan(lm_zoo.load_config("gpt2/small", {"batch_size": 4}))["chips"] == 1
    assert "On h100:8, batch_size (4)" in caplog.text
