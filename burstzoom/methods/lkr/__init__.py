"""Lucas-Kanade Reloaded, as published and in the slim form that ships."""
