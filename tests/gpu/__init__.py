"""Tests that need a real NVIDIA GPU, and the pytest plugin that decides whether they run."""
