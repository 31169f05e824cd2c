"""Real data sets from a catalog, and simulated ones."""
