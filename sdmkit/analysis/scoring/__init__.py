"""How well a model or a presence map predicts."""
