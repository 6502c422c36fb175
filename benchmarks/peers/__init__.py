"""Runs filmstrip and its peers in turns, on the same photos and CPU threads.

    python -m benchmarks.peers PHOTOS [--threads 2] [--chart docs/performance.svg]

The work is RandomResizedCrop(224), a flip and normalising, to float32; for 32x32 images, a padded
crop takes its place. DALI and FFCV are left out if they are not installed.
Exits with 1 if a target is missed.
"""
