"""What all species models share, and the models themselves."""
