"""Bursts with known truth, for training and benchmarks."""
