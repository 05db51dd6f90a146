"""What every stage shares: errors, settings, progress, geometry, a frame and its camera. It needs no torch."""
