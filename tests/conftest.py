import gc
import json
import os
import re
import tempfile
from unittest import mock

import pytest

# Before JAX loads. Four simulated devices, and nothing read from or left in the user's caches.
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")
_scratch = tempfile.TemporaryDirectory()
os.environ["LM_ZOO_CACHE"] = _scratch.name
if "PYTEST_XDIST_WORKER" not in os.environ:  # the workers share what they compile
    os.environ["JAX_COMPILATION_CACHE_DIR"] = os.path.join(_scratch.name, "compiled")
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"  # or PyTorch's threads spin on the other worker's core
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.2"
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["NO_GCE_CHECK"] = "true"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every command compiles the package anew


def pytest_addoption(parser):
    about = "how many of a task's examples to set beside a peer's answers"
    parser.addoption("--examples", type=int, default=30, help=about)
    about = "put every kind of run through the faults, with so many SIGKILLs in all"
    parser.addoption("--kills", type=int, default=0, help=about)


@pytest.fixture
def examples(request):
    return request.config.getoption("--examples")


def pytest_configure(config):
    import hypothesis

    from lm_zoo.cli.process import GC_THRESHOLDS

    gc.set_threshold(*GC_THRESHOLDS)
    hypothesis.settings.register_profile(
        "quick", derandomize=True, max_examples=60, deadline=None, database=None
    )
    hypothesis.settings.load_profile("quick")
    if not re.search(r"(?<!not )\b(peer|real_data|gpu)", config.option.markexpr):
        # The other tests' models are tiny, so compiling dominates.
        os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
    if config.option.markexpr != "gpu":
        os.environ["JAX_PLATFORMS"] = "cpu"
        # A simulated mesh needs spare threads. Their number changes rounding, so commands that the
        # tests start must not inherit it.
        with mock.patch.dict(os.environ, PJRT_NPROC="32"):
            import jax

            jax.devices()


@pytest.fixture(scope="session")
def book(tmp_path_factory):
    from tests.helpers import prose

    path = tmp_path_factory.mktemp("text") / "book.txt"
    path.write_text(prose(4000))
    return path


@pytest.fixture(scope="session")
def chapters(tmp_path_factory):
    """300 documents of 1 to 12 sentences."""
    from tests.helpers import sentences

    path = tmp_path_factory.mktemp("text") / "chapters.jsonl"
    texts = (" ".join(sentences(1 + seed % 12, seed)) for seed in range(300))
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return path


@pytest.fixture(scope="session")
def trained(book, tmp_path_factory):
    """A finished workdir. Copy it before changing it."""
    import lm_zoo
    from tests.helpers import tiny_config

    workdir = tmp_path_factory.mktemp("trained") / "run"
    lm_zoo.train(tiny_config(book), workdir)
    return workdir
