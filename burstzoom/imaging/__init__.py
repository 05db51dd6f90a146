"""Imaging maths: pure tensor functions, with no files and no terminal."""
