"""Raster files as lazy layers on one grid, and reading them at points."""
