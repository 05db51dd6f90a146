"""What `bench` scores, on which bursts, and what it costs."""
