"""Networks with their weights: every architecture, the files that hold them, and how far they look."""
