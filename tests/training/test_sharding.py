import shutil

import jax
import numpy as np
import pytest

import lm_zoo
from lm_zoo.models import kernels
from lm_zoo.models.build import parameter_shapes, with_scan
from lm_zoo.models.names import flatten, put, unflatten
from lm_zoo.scaling.layouts import MeshShape
from lm_zoo.training.analysis import abstract_step
from lm_zoo.training.checksums import checksums
from lm_zoo.training.mesh import Mesh
from tests.helpers import final_state, logits_of, losses, random_model, tiny_config
from tests.models.attention_cases import kernel_error

BOTH = {"parallel.fsdp": 2, "parallel.tensor": 2}


@pytest.mark.parametrize("name", ["gpt3/tiny", "modern/tiny", "bart/tiny"])
def test_a_loop_over_layers_computes_what_the_layers_do(name):
    _, module, params = random_model(name, layers=5, **{"window": 3} if "gpt3" in name else {})
    looped = with_scan(module, True)
    stacked = unflatten(flatten(params), parameter_shapes(looped), name)
    assert len(flatten(stacked)) < 0.7 * len(flatten(params))
    inputs = [np.random.default_rng(0).integers(50, size=(2, 9))] * (1 + ("bart" in name))
    found, expected = logits_of(looped, stacked)(*inputs), logits_of(module, params)(*inputs)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    jax.tree.map(np.testing.assert_array_equal, unflatten(flatten(stacked), params, name), params)


def test_the_program_does_not_grow_with_depth():
    def lines(layers):
        config = lm_zoo.load_config("gpt3/tiny", {"model.layers": layers, **BOTH}).resolve()
        config.fit_vocabulary(4096)
        step, arguments = abstract_step(config)
        return step.lower(*arguments).as_text().count("\n")

    assert lines(96) == lines(14)


def test_a_checkpoint_is_the_same_on_a_mesh_and_in_a_loop(book, trained, tmp_path):
    workdir = shutil.copytree(trained, tmp_path / "run")
    for step in ("8", "12"):
        shutil.rmtree(workdir / "checkpoints" / step)
    lm_zoo.train(tiny_config(book, BOTH | {"model.scan": True}), workdir)
    np.testing.assert_allclose(losses(workdir), losses(trained), atol=1e-5)
    assert jax.tree.map(np.shape, final_state(workdir)) == jax.tree.map(
        np.shape, final_state(trained)
    )


@pytest.mark.pods
def test_a_model_is_imported_sharded_and_gives_the_same_results(book, trained, tmp_path):
    whole = lm_zoo.load(trained)
    whole.export(tmp_path / "out")
    for source in (trained, tmp_path / "out"):
        split = lm_zoo.load(source, fsdp=2, tensor=2)
        kernel = split.params["decoder"]["layer_0"]["mlp_in"]["kernel"]
        assert kernel.addressable_shards[0].data.shape == (16, 64)
    assert split.perplexity(book) == pytest.approx(whole.perplexity(book), rel=1e-5)
    prompts = ["the", "a cat", "dog"]
    assert split.generate(prompts, max_tokens=9) == whole.generate(prompts, max_tokens=9)

    changes = {"init": tmp_path / "out", "steps": 1}
    first = lm_zoo.train(tiny_config(book, changes), tmp_path / "a")
    second = lm_zoo.train(tiny_config(book, changes | BOTH | {"model.scan": True}), tmp_path / "b")
    assert second["valid_loss"] == pytest.approx(first["valid_loss"], abs=1e-5)


@pytest.mark.parametrize("kv_heads", [1, 2])
def test_a_fused_kernel_split_by_rows_and_heads_is_the_definition(kv_heads):
    def split(*arguments):
        splash = lambda *each: kernels.splash_attention(*each, interpret=True)  # noqa: E731
        return Mesh(MeshShape(1, 2, 2)).attention(splash, *arguments)

    assert kernel_error(split, np.float32, segments=True, kv_heads=kv_heads, length=128) < 1e-5


def test_a_checksum_ignores_the_split_and_sees_any_bit_or_swap():
    array = np.random.default_rng(0).standard_normal((6, 8), np.float32)
    expected = checksums({"kernel": array})
    for shape in (MeshShape(1, 2, 2), MeshShape(2, 1, 2), MeshShape(4, 1, 1)):
        assert checksums({"kernel": put(array, Mesh(shape).sharding("kernel", (6, 8)))}) == expected
    others = [array[::-1], array[:, ::-1], -array]
    for place in range(array.size * 32):
        others.append(flipped := array.copy())
        flipped.view(np.uint32).flat[place // 32] ^= np.uint32(1 << place % 32)
    assert all(checksums({"kernel": other}) != expected for other in others)


def test_a_trace_covers_the_chosen_steps(book, tmp_path):
    lm_zoo.train(tiny_config(book, {"profile_steps": [3, 5]}), tmp_path)
    (trace,) = tmp_path.glob("tensorboard/plugins/profile/*/*.xplane.pb")
    planes = jax.profiler.ProfileData.from_file(str(trace)).planes
    events = (event for plane in planes for line in plane.lines for event in line.events)
    assert [int(dict(e.stats)["step_num"]) for e in events if e.name == "train"] == [3, 4, 5]
