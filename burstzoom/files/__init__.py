"""Reading frames and writing pictures."""
