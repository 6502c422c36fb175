"""filmstrip's loaders in other training frameworks. Each module imports its own framework."""
