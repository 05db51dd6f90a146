"""BurstM, as published and in the slim form that ships."""
