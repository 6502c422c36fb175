"""From an image to its tiles: files.py decodes, pictures.py makes RGB, and tiles.py codes it."""
