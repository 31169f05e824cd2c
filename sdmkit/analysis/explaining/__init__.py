"""What a model learned, and where it extrapolates."""
