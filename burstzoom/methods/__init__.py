"""The two reconstructions, LKR and BurstM, each as published and in the slim form that ships."""
