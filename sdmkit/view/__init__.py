"""Plots, notebook summaries and the report."""
