"""DeepMaxent: its network, training and model file."""
