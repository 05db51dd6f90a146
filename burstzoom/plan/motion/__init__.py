"""How each frame moved: globally, locally, and refined against the merged image."""
