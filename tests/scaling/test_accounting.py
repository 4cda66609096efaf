import math

import jax
import pytest

import lm_zoo
from lm_zoo.scaling.accounting import count_parameters, flops_per_token, utilisation
from tests.helpers import random_model

PUBLISHED = {"small": 124_439_808, "medium": 354_823_168, "large": 774_030_080, "xl": 1_557_611_200}


@pytest.mark.parametrize("size", PUBLISHED)
def test_gpt2_has_its_published_size(size):
    assert count_parameters(lm_zoo.load_config(f"gpt2/{size}").resolve().model) == PUBLISHED[size]


@pytest.mark.parametrize(
    "fields", [{}, {"name": "modern/tiny"}, {"kv_heads": 1, "norm": "rms", "embedding_norm": True}]
)
def test_the_count_is_the_modules(fields):
    config, _, params = random_model(**fields)
    assert count_parameters(config.model) == sum(
        math.prod(x.shape) for x in jax.tree.leaves(params)
    )


def test_flops_of_gpt2_small():
    model = lm_zoo.load_config("gpt2/small").resolve().model
    assert (
        flops_per_token(model, 1024) == 6 * (12 * 12 * 768**2 + 50_257 * 768) + 12 * 12 * 1024 * 768
    )


@pytest.mark.parametrize(
    ("kind", "devices", "expected"),
    [
        ("NVIDIA A100-SXM4-80GB", 1, 0.5),
        ("NVIDIA A100-SXM4-80GB", 8, 0.0625),
        ("NVIDIA H100 80GB HBM3", 1, 156 / 989),
        ("NVIDIA H100 PCIe", 8, 156 / 756 / 8),
        ("TPU v5 lite", 8, 156 / 197 / 8),
        ("TPU v5", 1, 156 / 459),
        ("NVIDIA A10", 1, None),
        ("cpu", 1, None),
    ],
)
def test_utilisation_divides_by_the_right_peak(kind, devices, expected):
    assert utilisation(156e12, kind, devices) == pytest.approx(expected)
