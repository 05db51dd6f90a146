"""Merge a hand-held raw burst into one larger, sharper, cleaner picture."""

__version__ = "0.1.0"
