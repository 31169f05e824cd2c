"""Richness, areas and change from presence maps."""
