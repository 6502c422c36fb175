"""Measures streaming from an S3 server on this machine, with 30 ms added to each request.

    python -m benchmarks.streaming PHOTOS [--scratch FOLDER] [--only NAME ...] [--turns N]

It needs `minio` on the path, and about 25 GB of scratch space. Making the sets takes most of the
time, so those in a `--scratch` folder are kept for the next run. The server and the delaying proxy
run on the loader's own cores. Exits with 1 if a target is missed.
"""
