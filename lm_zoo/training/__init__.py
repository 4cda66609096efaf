"""The step, the loop, optimizers, placement, checkpoints and metrics."""
