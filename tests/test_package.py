import ast
import os
import shutil
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from lm_zoo import hardware
from tests.helpers import ROOT


@pytest.mark.parametrize("python", ["3.11", "3.12"])
def test_requirements_pin_what_the_project_asks_for(python):
    machine = {"python_version": python, "python_full_version": f"{python}.1"}
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    pins = {
        canonicalize_name(pin.name): next(iter(pin.specifier)).version
        for pin in map(Requirement, (line for line in lines if not line.startswith("#")))
        if pin.marker is None or pin.marker.evaluate(machine)
    }
    for wanted in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]:
        requirement = Requirement(wanted)
        assert pins[canonicalize_name(requirement.name)] in requirement.specifier
    assert not {"torch", "tensorflow"} & pins.keys()


def test_importing_changes_no_global_state():
    program = """
import logging, os, signal, sys
import lm_zoo
assert "jax" not in sys.modules
import flax.linen, jax, optax, orbax.checkpoint
def state():
    handlers = logging.root.handlers[:], logging.getLogger("lm_zoo").handlers[:]
    return dict(os.environ), dict(jax.config.values), handlers, signal.getsignal(signal.SIGTERM)
before = state()
lm_zoo.train, lm_zoo.load, lm_zoo.sweep, lm_zoo.fit, lm_zoo.report
assert state() == before
"""
    assert subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=False).returncode == 0


def test_imports_point_one_way():
    opened = {"loading", "trained", "language_model", "ngram_model", "word_vectors", "harness"}
    layers = [
        {"models", "data"},
        {"ngram"},
        {"objectives", "decoding", "formats"},
        {"training", "evaluation", "scaling", "sweeps", *opened},
        {"laws"},
        {"reporting"},
        {"cli"},
    ]
    rank = {package: index for index, layer in enumerate(layers) for package in layer}
    for package in rank:
        for path in (ROOT / "lm_zoo" / package).glob("*.py"):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.ImportFrom) and node.module.startswith("lm_zoo."):
                    assert rank.get(node.module.split(".")[1], 0) <= rank[package], path


def test_a_tpu_is_told_from_a_network_card(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    (tmp_path / "slot").mkdir()
    (tmp_path / "slot" / "vendor").write_text("0x1ae0\n")
    for device, expected in {"0x0042": "", "0x0063": "tpu"}.items():
        (tmp_path / "slot" / "device").write_text(device + "\n")
        assert hardware.accelerator(tmp_path) == expected


def test_the_install_script_adds_cuda_once_when_a_gpu_appears(tmp_path):
    """With a Python that records calls to pip, in a folder with a space in its name."""
    root = tmp_path / "my fork"
    for name in ("scripts/environment", "lm_zoo/hardware.py", "pyproject.toml", "requirements.txt"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, root / name)
    tools, calls = root / ".venv" / "bin", tmp_path / "calls"
    tools.mkdir(parents=True)

    def tool(name, body):
        (tools / name).write_text(f"#!/bin/sh\n{body}\n")
        (tools / name).chmod(0o755)

    tool("pip", "")
    tool("python", f'[ "$1" = -m ] && echo "$@" >>"{calls}" || exec "{sys.executable}" "$@"')
    env = {**os.environ, "PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"}
    for listing in ("exit 9", "echo GPU 0: NVIDIA H100", "echo GPU 0: NVIDIA H100"):
        tool("nvidia-smi", listing)
        subprocess.run([root / "scripts" / "environment"], env=env, check=True)
    installed = [line.partition("--editable ")[2] for line in calls.read_text().splitlines()]
    assert installed == [str(root), f"{root}[cuda]"]
