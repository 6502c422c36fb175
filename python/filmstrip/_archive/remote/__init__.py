"""Archives behind URLs: copied whole, or streamed through a cache on the local disk."""
