"""Optimising one slot on the model: `lyapunov` and `--refine`."""
