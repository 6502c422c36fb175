"""Steps: what the core does to a view's pixels after the warp."""
