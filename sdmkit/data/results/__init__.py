"""Writing results to files, and opening them again."""
