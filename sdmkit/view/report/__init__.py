"""A whole study in one HTML file."""
