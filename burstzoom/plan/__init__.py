"""All that is decided for a whole burst before any tile is merged: defects, reference, motion, noise and trust."""
