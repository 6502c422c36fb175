"""Making archives, changing them and taking them apart. Nothing here imports torch.

An image's way through building.py:

    options.py    what the user asked for
    sources/      lists the image as an item (items.py), with its label and annotations
    survey.py     checks the whole list, and labels.py gives the labels their ids
    jobs.py       groups items into jobs
    running.py    sends each job to a worker, and gathers the results
    encoding.py   the worker: pixels/ decodes the image, geometry.py fits its annotations to it
    staging.py    keeps the results on disk, and at last writes them as one archive
    summary.py    reports, with the remarks of notes.py

editing.py, merging.py and extracting.py start from an archive, and need no encoder.
"""
