"""Measuring the lens from a burst, and undoing it after the merge. See docs/lens.md."""
