"""An attention variant in one file: ALiBi (Press et al., 2022) in place of a position table.

scripts/run train --config=examples/alibi.py --workdir=runs/alibi
scripts/run generate --model=runs/alibi --config=examples/alibi.py --prompt=import
"""

import jax
import jax.numpy as jnp

import lm_zoo
from lm_zoo.models.attention import Attention
from lm_zoo.models.kernels import Visibility, plain_attention


@lm_zoo.register("attention", "alibi")
class Alibi(Attention):
    """Each head lowers a key's score in proportion to its distance, at a slope that it learns."""

    def attend(
        self, q_BTNH: jax.Array, k_BSKH: jax.Array, v_BSKH: jax.Array, visibility: Visibility
    ) -> jax.Array:
        _, queries, heads, _ = q_BTNH.shape
        exponents_N = self.param("slopes", lambda _: -8 * jnp.arange(1, heads + 1) / heads)
        distances_TS = visibility.distances(queries, k_BSKH.shape[1])
        bias_NTS = -jnp.exp2(exponents_N)[:, None, None] * distances_TS
        return plain_attention(
            q_BTNH, k_BSKH, v_BSKH, visibility, self.dtype, bias_BNTS=bias_NTS, drop=self.drop
        )


def get_config() -> lm_zoo.Config:
    return lm_zoo.load_config("gpt2/tiny", {"model.attention": "alibi", "model.positions": "none"})
