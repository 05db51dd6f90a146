"""Where work runs: devices, threads, bands of rows, and several processes."""
