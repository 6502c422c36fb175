"""A strict stand-in for NVIDIA's driver, and the tests that run the shipped code under it."""
