"""From decoded frames to bands of the picture: plan the merge, then render it tile by tile."""
