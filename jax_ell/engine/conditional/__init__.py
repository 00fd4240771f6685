"""Independent observations, each with a distribution of its own."""
