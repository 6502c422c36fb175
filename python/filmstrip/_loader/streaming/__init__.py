"""What the loader does for streamed archives: it shuffles in windows, and reads ahead."""
