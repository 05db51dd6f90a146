"""Losses, optimisers and the state of a training run."""
