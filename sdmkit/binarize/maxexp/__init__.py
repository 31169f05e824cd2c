"""MaxExp and SSE: presence chosen from probabilities alone."""
