"""Which samples come next: the samplers, the epoch and the saved state."""
