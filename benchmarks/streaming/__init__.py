"""Measures streaming from an S3 server on this machine, with 30 ms added to each request.

    python -m benchmarks.streaming PHOTOS [--scratch FOLDER] [--only NAME ...]

It needs `minio` on the path, and about 12 GB of scratch space. The server and the delaying proxy
run on the loader's own cores. Exits with 1 if a target is missed.
"""
