"""From a plan to bands of the finished picture."""
