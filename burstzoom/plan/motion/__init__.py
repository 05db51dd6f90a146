"""How each frame moved: globally and locally."""
