"""One module for each kind of source. choosing.py picks among them."""
