"""Parameters, FLOPs and utilisation by arithmetic, without building a model."""

from lm_zoo.models.config import TransformerConfig

# Dense bfloat16 FLOP/s of one JAX device, by its `device_kind`. The first match counts.
PEAK_FLOPS = {
    "H100 PCIe": 756e12,
    "H100 NVL": 835e12,
    "H100": 989e12,
    "H200 NVL": 835e12,
    "H200": 989e12,
    "NVIDIA B200": 2250e12,
    "A100": 312e12,
    "TPU v4": 275e12,
    "TPU v5 lite": 197e12,
    "TPU v5": 459e12,
    "TPU v6 lite": 918e12,
}


def count_parameters(model: TransformerConfig) -> int:
    """Of the zoo's own decoder, embeddings included and a tied matrix once."""
    width, kv_width = model.width, model.kv_heads * model.head_size
    norm = width * (model.norm_scale + (model.bias and model.norm == "layer"))
    biases = model.bias * (3 * width + 2 * kv_width + model.hidden_width)
    block = _block_weights(model) + biases + 2 * norm + 2 * model.embedding_shortcut
    tables = (2 - model.tie_embeddings) * model.vocab_size
    tables += (model.positions == "learned") * model.context
    value_mixes = model.value_residual * (model.layers - 1)
    return model.layers * block + value_mixes + tables * width + (1 + model.embedding_norm) * norm


def flops_per_token(model: TransformerConfig, seq_len: int) -> int:
    """Forward and backward products, with attention over the whole window, as PaLM counts."""
    attention = 2 * min(seq_len, model.window or seq_len) * model.width
    return 6 * (model.layers * (_block_weights(model) + attention) + model.vocab_size * model.width)


def utilisation(flops_per_second: float, device_kind: str, devices: int) -> float | None:
    """MFU, or None for a chip whose peak is not known."""
    peak = next((peak for name, peak in PEAK_FLOPS.items() if name in device_kind), None)
    return None if peak is None or "MIG" in device_kind else flops_per_second / (peak * devices)


def _block_weights(model: TransformerConfig) -> int:
    kv_width = model.kv_heads * model.head_size
    return 2 * model.width * (model.width + kv_width + model.hidden_width)
